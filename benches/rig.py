"""What the scripts beside this one share: a PostgreSQL of their own, and a way to run a bench."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT: Path = Path(__file__).resolve().parent.parent
# Outside the checkout, since PostgreSQL cannot run as root. It must be on a real disk.
HOME: Path = Path(os.environ.get("PEERS_HOME", Path(tempfile.gettempdir()) / "jobproof-peers"))
PROGRAMS: Path = HOME / "conda/bin"


def jobproof() -> str:
    """The program to time: JOBPROOF, or else a fresh release build."""
    if "JOBPROOF" not in os.environ:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    return os.path.abspath(os.environ.get("JOBPROOF", ROOT / "target/release/jobproof"))


def document(*words: object, env: dict[str, str] | None = None) -> Any:
    """The JSON that a program prints."""
    ran = subprocess.run([str(word) for word in words], stdout=subprocess.PIPE, check=True, env=env)
    return json.loads(ran.stdout)


@contextlib.contextmanager
def stores() -> Iterator[tuple[Path, str]]:
    """An empty folder, and the URL of a new PostgreSQL on loopback with its default settings."""
    if not (PROGRAMS / "postgres").exists():
        subprocess.run(
            ["micromamba", "create", "-yq", "-p", PROGRAMS.parent, "-c", "conda-forge", "postgresql=18"],
            check=True,
        )
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def run(program: str, *words: str) -> None:
        command = [str(PROGRAMS / program), "-D", f"{folder}/pg", *words]
        subprocess.run(command, check=True, user=user, cwd="/", stdout=subprocess.DEVNULL)

    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        if user:
            shutil.chown(folder, user)
        run("initdb", "-A", "trust", "-U", "postgres")
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        run("pg_ctl", "-l", f"{folder}/pg/log", "-o", settings, "-w", "start")
        try:
            yield Path(folder), f"postgresql://postgres@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "fast", "-w", "stop")
