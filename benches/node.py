#!/usr/bin/env python3
"""Times real nodes: a stop through another node, reads among a million jobs, and idling.

Usage: benches/node.py target/release/jobproof
"""

import contextlib
import json
import os
import select
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

BINARY: str = os.path.abspath(sys.argv[1])


def jobproof(*words: str) -> str:
    return subprocess.run([BINARY, *words], check=True, capture_output=True, text=True).stdout


def seconds(*words: str) -> float:
    began = time.perf_counter()
    jobproof(*words)
    return time.perf_counter() - began


@contextlib.contextmanager
def node(data: str, *flags: str) -> Iterator[int]:
    words = ["serve", "--data", data, "--store", "jobs.db", "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen([BINARY, *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout and process.stdout.readline()
        try:
            yield process.pid
        finally:
            process.terminate()


def stop_through_another_node() -> None:
    times: list[float] = []
    with node("a"), node("b", "--pool", "default=0"):
        for number in range(100):
            note = Path(f"pid{number}")
            job = jobproof("run", "--data", "b", "--", "sh", "-c", f"echo $$ > {note}; exec sleep 60").strip()
            while json.loads(jobproof("show", job, "--json", "--data", "b"))["status"] != "running" or not note.read_text():
                time.sleep(0.01)
            process = os.pidfd_open(int(note.read_text()))
            began = time.perf_counter()
            jobproof("stop", job, "--data", "b")
            select.select([process], [], [])
            times.append(time.perf_counter() - began)
            os.close(process)
    print(f"stop: median {statistics.median(times) * 1e3:.1f} ms, worst {max(times) * 1e3:.1f} ms")


def copy_first_job(count: int) -> None:
    with contextlib.closing(sqlite3.connect("jobs.db")) as store, store:
        names = [row[1] for row in store.execute("PRAGMA table_info(jobs)")]
        columns = ", ".join({"id": "n", "key": "'copy-' || n"}.get(name, name) for name in names)
        store.execute(
            f"""WITH RECURSIVE copies(n) AS (SELECT 1001 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
                INSERT INTO jobs SELECT {columns} FROM copies, jobs WHERE id = 1""",
            [count + 1000],
        )
        store.execute("UPDATE store SET last_job_id = ?", [count + 1000])


def cpu_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def idle(pid: int, label: str) -> None:
    time.sleep(11)
    before = cpu_seconds(pid)
    time.sleep(10)
    share = (cpu_seconds(pid) - before) / 10
    resident = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    print(f"{label}: {share:.2%} of a core, {resident / 1e6:.1f} MB")


def read_and_idle() -> None:
    copy_first_job(1_000_000)
    with node("a") as pid:
        for line in ["list", "list --status failed", "list --before 500000", "show 654321"]:
            times = [seconds(*line.split(), "--data", "a") for _ in range(21)]
            print(f"{line}: median {statistics.median(times) * 1e3:.1f} ms, worst {max(times) * 1e3:.1f} ms")
        idle(pid, "idle")
        jobproof("run", "--data", "a", "--wait", "--", "seq", "3000000")
        idle(pid, "idle after a job that printed 20 MB")


with tempfile.TemporaryDirectory() as home:
    os.chdir(home)
    os.environ["HOME"] = home
    stop_through_another_node()
    read_and_idle()
