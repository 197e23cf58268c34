#!/usr/bin/env python3
"""Times jobproof at sizes past the usual, and through its API and its command line.

Usage: benches/wide.py [NAME...], with the names of the functions below; all take half an hour.
"""

import contextlib
import http.client
import json
import os
import select
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rig import PROGRAMS, jobproof, stores

PROGRAM: str = jobproof()


def run(*words: object) -> str:
    command = [PROGRAM, *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def seconds(*words: object) -> float:
    began = time.perf_counter()
    subprocess.run([PROGRAM, *map(str, words)], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - began


def megabytes(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 // 10**6 for line in lines if line.startswith(field)), 0)


def bench(store: str, words: str, watch: Callable[[int], None] = lambda _: None) -> Any:
    """Prints and returns its report, with its peak memory. `watch` is called ten times a second."""
    command, peak = [PROGRAM, "bench", *words.split(), "--store", store, "--json"], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        while not select.select([process.stdout], [], [], 0.1)[0]:
            peak = max(peak, megabytes(process.pid, "VmHWM"))
            watch(process.pid)
        report = {**json.load(process.stdout), "peak_mb": peak}
    print("PostgreSQL" if "://" in store else "SQLite", words, json.dumps(report), flush=True)
    return report


def million(url: str) -> None:
    for store in [".", url]:
        for words in ["bulk", "bulk --jobs 1000000", "bulk --history 1000000"]:
            bench(store, words)


def conflicts(url: str) -> None:
    for words in ["bulk --nodes 3", "single --nodes 3 --jobs 50000"]:
        report = bench(url, words)
        print(f"  {report['conflicts'] / report['commits']:.1%} of commits conflicted")


def slow_commits(url: str) -> None:
    for store in [".", url]:
        for clients in [1, 8, 64, 512]:
            bench(store, f"single --commit-delay 5ms --clients {clients} --jobs {100 * clients}")


def large(url: str) -> None:
    for store in [".", url]:
        bench(store, "single --via http")
        bench(store, "single --via http --jobs 100000")
        bench(store, "stop --jobs 10000")
        bench(store, "bulk --payload 100KB --jobs 10000")
        bench(store, "single --payload 100KB --jobs 5000 --via http")
    bench(".", "process --jobs 5000")


def hold_steady(store: str, size: Callable[[], int]) -> None:
    rate = bench(store, "single --jobs 100000 --retain 1s")["jobs_per_s"]
    began, samples = time.monotonic(), list[tuple[int, int]]()

    def sample(pid: int) -> None:
        if time.monotonic() - began > 5 * (len(samples) + 1):
            samples.append((megabytes(pid, "VmRSS"), size() // 10**6))

    bench(store, f"single --jobs {rate * 660} --retain 10s", sample)
    for minute in range(len(samples) // 12):
        memory, disk = map(max, zip(*samples[12 * minute : 12 * minute + 12]))
        print(f"  minute {minute + 1}: at most {memory} MB of memory, and {disk} MB of store")


def steady_sqlite(_: str) -> None:
    hold_steady(".", lambda: sum(file.stat().st_size for file in Path().glob("jobproof-bench-*/*")))


def steady_postgres(url: str) -> None:
    query = [str(PROGRAMS / "psql"), url, "-Atc", "SELECT pg_database_size('postgres')"]
    hold_steady(url, lambda: int(subprocess.check_output(query)))


@contextlib.contextmanager
def node(data: str, *flags: str) -> Iterator[int]:
    words = ["serve", "--data", data, "--store", "jobs.db", "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen([PROGRAM, *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout and process.stdout.readline()
        try:
            yield process.pid
        finally:
            process.terminate()


def batch(command: list[str], partitions: int) -> str:
    Path("job.toml").write_text(f"[[steps]]\nname = 's'\ncommand = {json.dumps(command)}\npartitions = {partitions}")
    return run("run", "--file", "job.toml")


def commands(_: str) -> None:
    """Whole commands, with their start-up."""
    with node("a") as pid:
        for size in [100, 1000]:
            began = time.perf_counter()
            run("wait", job := batch(["true"], size))
            print(f"a step of {size} partitions: {time.perf_counter() - began:.2f} s")
            for number in range(size):
                run("schedule", "add", f"s{size}-{number}", "--cron", "@yearly", "--", "true")
                seconds("run", "--pool", "elsewhere", "--", "true")
            lines = ["run -- true", "run --wait -- true", f"show {job}", f"why {job}", f"logs {job}"]
            for line in [*lines, f"list --limit {size}", "schedule list", "nodes", "ui"]:
                median = statistics.median(seconds(*line.split()) for _ in range(11))
                print(f"  {line}: {median * 1e3:.1f} ms")
        took = seconds("run", "--wait", "--", "sh", "-c", "yes 0123456789 | head -c 1000000000")
        on_disk = sum(file.stat().st_size for file in Path().glob("jobs.db*")) // 10**6
        print(f"a job that prints 1 GB: {took:.1f} s; peak {megabytes(pid, 'VmHWM')} MB; store {on_disk} MB")


def requests(_: str) -> None:
    """The API, over one connection."""
    with node("a"):
        host = Path("a/address").read_text().split()[0].removeprefix("http://")
        connection = http.client.HTTPConnection(host)
        headers = {"Authorization": f"Bearer {Path('a/token').read_text().strip()}"}

        def ask(method: str, path: str, body: object = None) -> tuple[float, bytes]:
            began = time.perf_counter()
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read()
            assert reply.status < 300, text
            return time.perf_counter() - began, text

        def finish(job: object) -> tuple[float, int]:
            submitting, text = ask("POST", "/v1/jobs", job)
            waiting, text = ask("GET", f"/v1/jobs/{json.loads(text)['id']}?wait=60s")
            assert json.loads(text)["status"] == "succeeded", text
            return submitting + waiting, json.loads(text)["id"]

        for size in [100, 1000]:
            took, job = finish({"steps": [{"name": "s", "command": ["true"], "partitions": size}]})
            print(f"a step of {size} partitions: {took:.2f} s")
            driver = f'for name in $(seq {size}); do "$0" run --name $name --wait -- true; done'
            took, _id = finish({"application": True, "command": ["sh", "-ec", driver, PROGRAM]})
            print(f"  an application of as many jobs, in turn: {took:.2f} s")
            plan = {"cron": "@yearly", "job": {"command": ["true"], "pool": "elsewhere"}}
            for action, body in [("", plan), ("/trigger", {}), ("/pause", {})]:
                times = [ask("POST", f"/v1/schedules/s{size}-{n}{action}", body)[0] for n in range(size)]
                print(f"  POST /v1/schedules/NAME{action}: {statistics.median(times) * 1e3:.1f} ms")
            pages = [f"jobs/{job}", f"jobs/{job}/why", f"jobs?limit={size}", "schedules", "pools", "attention"]
            for path in [*(f"/v1/{page}" for page in pages), "/metrics", "/health"]:
                median = statistics.median(ask("GET", path)[0] for _ in range(11))
                print(f"  GET {path}: {median * 1e3:.1f} ms")


def crowd(_: str) -> None:
    """1,000 commands at once. Ten times as many would exhaust 24 GB of memory."""
    with node("a", "--pool", "default=1000") as pid:
        began, job = time.perf_counter(), batch(["sh", "-c", "echo >> began; exec sleep 900"], 1000)
        while not Path("began").exists() or Path("began").stat().st_size < 1000:
            time.sleep(0.2)
        started, short = time.perf_counter() - began, seconds("list")
        stopped = seconds("stop", job, "--wait")
        print(f"all run after {started:.1f} s; list {short * 1e3:.0f} ms; all stop in {stopped:.1f} s; peak {megabytes(pid, 'VmHWM')} MB")


ALL: list[Callable[[str], None]] = [
    million, conflicts, slow_commits, large, commands, requests, crowd, steady_sqlite, steady_postgres
]
for measure in [{each.__name__: each for each in ALL}[name] for name in sys.argv[1:]] or ALL:
    with stores() as (folder, postgres), contextlib.chdir(folder):
        os.environ.update(HOME=str(folder), JOBPROOF_DATA="a")
        print(f"# {measure.__name__}", flush=True)
        measure(postgres)
