"""One load on one fresh RM, and how every benchmark starts, awaits and stops its processes."""

from __future__ import annotations

import json
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from conf import rm_address
from figures import Report
from programs import Failure, Hadoop, Heddle, output_of

START_PATIENCE_S = 300
LOG_LINES_SHOWN = 10


def measure(generator: Heddle, program: Heddle | Hadoop, load: str, options: list[str]) -> Report:
    print(f"== {load} on {program.name}", file=sys.stderr)
    bench = [str(generator.binary), "bench", load]
    with tempfile.TemporaryDirectory(prefix="heddle-compare-") as folder:
        conf, log = Path(folder), Path(folder) / "rm.log"
        output_of(*bench, "--write-conf", folder)
        with blaming(f"{load} on {program.name}", log), running(program.rm_command(load, conf), log) as rm:
            await_ports(rm, conf)
            line = output_of(*bench, "--conf", folder, "--pid", str(rm.pid), "--no-clean-up", "--json", *options)
    report: Report = json.loads(line)
    return report


def run_main(name: str, main: Callable[[], None]) -> None:
    """A signal becomes an exit by exception, which stops the daemons and removes their folders."""
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        main()
    except (Failure, OSError) as failure:
        sys.exit(f"{name}: {failure}")


@contextmanager
def blaming(trial: str, log: Path) -> Iterator[None]:
    """Adds the trial's name and the end of the daemon's log to a failure."""
    try:
        yield
    except Failure as failure:
        last_lines = log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
        raise Failure("\n  ".join([f"{trial}: {failure}", *last_lines])) from failure


@contextmanager
def running(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def await_ports(rm: subprocess.Popen[bytes], conf: Path) -> None:
    for key in ("address", "scheduler.address", "resource-tracker.address"):
        await_port(rm, "the ResourceManager", rm_address(conf, key))


def await_port(server: subprocess.Popen[bytes], name: str, address: str) -> None:
    wait_for(f"{name} to open {address}", server, lambda: is_listening(address))


def wait_for(
    what: str,
    process: subprocess.Popen[bytes],
    is_so: Callable[[], object],
    patience_s: float = START_PATIENCE_S,
    pause_s: float = 0.1,
) -> None:
    """Gives up early if the process ends."""
    deadline = time.monotonic() + patience_s
    while not is_so():
        if process.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"gave up waiting for {what}")
        time.sleep(pause_s)


def is_listening(address: str) -> bool:
    host, port = address.rsplit(":", 1)
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0
