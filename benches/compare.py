#!/usr/bin/env python3
"""Runs each peer and jobproof in turn, and prints the ratios of their medians.

Needs Node.js 26 and micromamba. The first run installs the peers under PEERS_HOME.
Exits 1 if a target is missed.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rig import HOME, ROOT, document, jobproof, stores

PEERS: Path = ROOT / "benches/peers"
ENV: dict[str, str] = {**os.environ, "PEERS_HOME": str(HOME)}
Figure = Callable[[], float]


@dataclass
class Race:
    workload: str
    peer: str
    unit: str
    theirs: Figure
    ours: Figure
    target: float


def install() -> None:
    (HOME / "node").mkdir(exist_ok=True)
    shutil.copy(PEERS / "package.json", HOME / "node")
    subprocess.run(["npm", "install", "--silent"], cwd=HOME / "node", check=True)
    for crate in ["apalis", "turmoil"]:
        shutil.copytree(PEERS / crate, HOME / crate, dirs_exist_ok=True)
        build = ["cargo", "build", "--quiet", "--release", "--target-dir", str(HOME / "target")]
        subprocess.run(build, cwd=HOME / crate, check=True)


def xargs() -> float:
    began = time.perf_counter()
    subprocess.run(["xargs", "-P8", "-n1", "/bin/true"], input=b"x\n" * 500, check=True)
    return 500 / (time.perf_counter() - began)


def races(program: str, folder: Path, url: str) -> list[Race]:
    def figure(name: str, *words: object) -> Figure:
        return lambda: float(document(*words, env=ENV)[name])

    def node(name: str, peer: str, *words: object) -> Figure:
        return figure(name, "node", PEERS / f"{peer}.mjs", url, *words)

    def apalis(name: str, *words: object) -> Figure:
        peer = HOME / "target/release/apalis-bench"
        return figure(name, peer, folder / "apalis.db", *words, "full,1000,1,hook")

    def bench(name: str, workload: str, store: object) -> Figure:
        return figure(name, program, "bench", *workload.split(), "--store", store, "--json")

    def sim(store: str) -> Figure:
        def steps_per_s() -> float:
            run = document(program, "sim", "--seeds", "0..100", "--threads", 1, "--store", store, "--json")
            return float(run["steps"] / run["seconds"])

        return steps_per_s

    rate, total, median = "jobs_per_s", "e2e_per_s", "p50_ms"
    boss_stop = node(median, "pgboss", 30, "w4", "tuned")
    turmoil = figure("replies_per_s", HOME / "target/release/turmoil-bench")
    return [
        Race("bulk, PostgreSQL", "graphile-worker", "/s", node(total, "graphile", 100_000, "w1"), bench(rate, "bulk", url), 2),
        Race("bulk, SQLite", "apalis", "/s", apalis(total, 100_000, "w1"), bench(rate, "bulk", folder), 4),
        Race("single, PostgreSQL", "pg-boss", "/s", node(total, "pgboss", 10_000, "w2", "poll"), bench(rate, "single", url), 5),
        Race("single, SQLite", "apalis", "/s", apalis(total, 10_000, "w2"), bench(rate, "single", folder), 8),
        Race("start, PostgreSQL", "graphile-worker", "ms", node(median, "graphile", 200, "w3"), bench(median, "start", url), 2),
        Race("start, PostgreSQL, by HTTP", "graphile-worker", "ms", node(median, "graphile", 200, "w3"), bench(median, "start --via http", url), 2),
        Race("start, SQLite", "apalis", "ms", apalis(median, 200, "w3"), bench(median, "start", folder), 2),
        Race("stop (our p99), PostgreSQL", "pg-boss", "ms", boss_stop, bench("p99_ms", "stop", url), 20),
        Race("stop (our p99), SQLite", "pg-boss", "ms", boss_stop, bench("p99_ms", "stop", folder), 20),
        Race("process", "xargs -P8", "/s", xargs, bench(rate, "process", folder), 1 / 3),
        Race("sim, memory", "turmoil", "/s", turmoil, sim("memory"), 2),
        Race("sim, SQLite", "turmoil", "/s", turmoil, sim("sqlite"), 0.5),
    ]


def shown(figure: float, unit: str) -> str:
    return f"{figure:.2f} ms" if unit == "ms" else f"{figure:,.0f}/s"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("workloads", nargs="*", help="the beginnings of their names [default: all]")
    arguments = parser.parse_args()
    program, misses = jobproof(), 0
    with stores() as (folder, url):
        install()
        print("| Workload | Peer | Its figure | jobproof | Ratio | Target |\n|---|---|---|---|---|---|")
        for race in races(program, folder, url):
            if not race.workload.startswith(tuple(arguments.workloads) or ""):
                continue
            rounds = [(race.theirs(), race.ours()) for _ in range(arguments.rounds)]
            theirs, ours = (statistics.median(figures) for figures in zip(*rounds))
            ratio = theirs / ours if race.unit == "ms" else ours / theirs
            misses += ratio < race.target
            target = f"{race.target:.2g}x{', missed' if ratio < race.target else ''}"
            cells = [race.workload, race.peer, shown(theirs, race.unit), shown(ours, race.unit)]
            print("|", " | ".join([*cells, f"{ratio:.2f}x", target]), "|", flush=True)
    return 1 if misses else 0


sys.exit(main())
