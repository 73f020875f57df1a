"""One load on one fresh RM."""

from __future__ import annotations

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from figures import Report
from programs import Failure, Hadoop, Heddle, output_of

ADDRESS_KEYS = [f"yarn.resourcemanager.{key}" for key in ("address", "scheduler.address", "resource-tracker.address")]
START_PATIENCE_S = 300
LOG_LINES_SHOWN = 10


def measure(generator: Heddle, program: Heddle | Hadoop, load: str, options: list[str]) -> Report:
    print(f"== {load} on {program.name}", file=sys.stderr)
    bench = [str(generator.binary), "bench", load]
    with tempfile.TemporaryDirectory(prefix="heddle-compare-") as folder:
        conf, log = Path(folder), Path(folder) / "rm.log"
        output_of(*bench, "--write-conf", folder)
        try:
            with running(program.rm_command(load, conf), log) as rm:
                await_ports(rm, conf)
                line = output_of(*bench, "--conf", folder, "--pid", str(rm.pid), "--no-clean-up", "--json", *options)
        except Failure as failure:
            last_lines = log.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
            raise Failure("\n  ".join([f"{load} on {program.name}: {failure}", *last_lines])) from failure
    report: Report = json.loads(line)
    return report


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
    site = ElementTree.parse(conf / "yarn-site.xml")
    values = {row.findtext("name"): row.findtext("value", "") for row in site.iter("property")}
    deadline = time.monotonic() + START_PATIENCE_S
    for key in ADDRESS_KEYS:
        while not is_listening(values[key]):
            if rm.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"the ResourceManager did not open {values[key]}")
            time.sleep(0.1)


def is_listening(address: str) -> bool:
    host, port = address.rsplit(":", 1)
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0
