"""Starts Heddle's NM and then Hadoop's, and measures each one's memory when idle and its shuffle under load."""

from __future__ import annotations

import argparse
import base64
import json
import os
import sys
import tempfile
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from subprocess import Popen
from typing import Any

from conf import RM, free_ports, set_keys
from figures import Figure, Row, table
from programs import ROOT, Failure, Hadoop, Heddle
from reducers import OUTPUT_KIB, Outputs, Reducers, job_token
from trial import await_port, blaming, run_main, running, wait_for

SEGMENTS_KIB = [16, 256, 4096]
USER = "bench"
# The collector that takes the least memory and CPU, and the compilers that reach the most speed.
JVM = ["-Xmx1g", "-XX:+UseSerialGC"]
RM_PORTS = ["address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address"]
NM_PORTS = ["address", "localizer.address", "webapp.address"]

Readings = dict[Figure, float]


class Site:
    """A folder that configures an RM and one NM."""

    def __init__(self, folder: Path) -> None:
        keys = [RM + key for key in RM_PORTS] + [f"yarn.nodemanager.{key}" for key in NM_PORTS]
        self.shuffle_port, *ports = free_ports(len(keys) + 1)
        addresses = {key: f"127.0.0.1:{port}" for key, port in zip(keys, ports, strict=True)}
        self.folder, self.web = folder, addresses[f"{RM}webapp.address"]
        folder.mkdir()
        node = {
            "local-dirs": str(folder / "local"),
            "log-dirs": str(folder / "logs"),
            "aux-services": "mapreduce_shuffle",
            "resource.memory-mb": "8192",
            "disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
        }
        # The AM never registers.
        others = {"hadoop.tmp.dir": str(folder / "tmp"), "yarn.am.liveness-monitor.expiry-interval-ms": "86400000"}
        set_keys(folder, addresses | others | {f"yarn.nodemanager.{key}": value for key, value in node.items()})
        shuffle = {"port": str(self.shuffle_port), "connection-keep-alive.enable": "true"}
        set_keys(folder, {f"mapreduce.shuffle.{key}": value for key, value in shuffle.items()}, "mapred-site.xml")

    def call(self, method: str, route: str, body: object = None) -> dict[str, Any]:
        with closing(HTTPConnection(self.web, timeout=60)) as connection:
            text, headers = json.dumps(body) if body else None, {"Content-Type": "application/json"}
            connection.request(method, f"/ws/v1/cluster/{route}?user.name={USER}", text, headers)
            reply = connection.getresponse()
            answer = reply.read()
        if reply.status >= 300:
            raise Failure(f"{route} answered {reply.status}: {answer!r}")
        return dict(json.loads(answer or "{}"))

    def start_app(self) -> str:
        """Its AM gives the shuffle the secret, and then only waits for the folder to go."""
        app: str = self.call("POST", "apps/new-application")["application-id"]
        script = self.folder / "am.sh"
        script.write_text('touch "$0.ran"; while test -e "$0"; do sleep 1; done\n')
        data = {"key": "mapreduce_shuffle", "value": base64.urlsafe_b64encode(job_token()).decode().rstrip("=")}
        launch = {"commands": {"command": f"/bin/sh {script}"}, "service-data": {"entry": [data]}}
        size = {"memory": 1024, "vCores": 1}
        self.call("POST", "apps", {"application-id": app, "am-container-spec": launch, "resource": size})
        return app


def nm_command(program: Heddle | Hadoop, conf: Path) -> list[str]:
    if isinstance(program, Heddle):
        return [str(program.binary), "nm", "--conf", str(conf)]
    return program.command("nodemanager.NodeManager", JVM, conf)


def cpu_seconds_and_mib(pid: int) -> tuple[float, float]:
    """The CPU is the whole process's, in the kernel too, with threads that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGESIZE") / 2**20


def measure(site: Site, nm: Popen[bytes], outputs: Outputs, args: argparse.Namespace) -> Readings:
    wait_for("the node to join", nm, lambda: site.call("GET", "metrics")["clusterMetrics"]["activeNodes"])
    time.sleep(args.idle)
    readings = {Figure("Memory when idle", "MiB"): cpu_seconds_and_mib(nm.pid)[1]}

    app = site.start_app()
    wait_for("the AM to run", nm, (site.folder / "am.sh.ran").exists)
    job = app.replace("application", "job")
    for kib in args.segments:
        outputs.place(site.folder / f"local/usercache/{USER}/appcache/{app}", job, kib)
        reducers = Reducers(outputs, job, site.shuffle_port, kib)
        reducers.fetch_for(args.warm_up)
        started, cpu_before = time.monotonic(), cpu_seconds_and_mib(nm.pid)[0]
        mib = reducers.fetch_for(args.duration) / 2**20
        seconds, cpu = time.monotonic() - started, cpu_seconds_and_mib(nm.pid)[0] - cpu_before
        readings[Figure(f"{kib} KiB segments: speed", "MiB/s", more_is_better=True)] = mib / seconds
        readings[Figure(f"{kib} KiB segments: CPU for a GiB", "ms")] = 1000 * cpu / (mib / 1024)
    readings[Figure("Memory after the load", "MiB")] = cpu_seconds_and_mib(nm.pid)[1]
    return readings


def trial(heddle: Heddle, program: Heddle | Hadoop, outputs: Outputs, args: argparse.Namespace) -> Readings:
    print(f"== {program.name}", file=sys.stderr)
    site = Site(outputs.folder.with_name(type(program).__name__))
    log = site.folder / "nm.log"
    with running(heddle.rm_command("", site.folder), site.folder / "rm.log") as rm:
        await_port(rm, "the ResourceManager", site.web)
        with running(nm_command(program, site.folder), log) as nm, blaming(program.name, log):
            try:
                return measure(site, nm, outputs, args)
            finally:
                (site.folder / "am.sh").unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/node", description=__doc__)
    parser.add_argument("--heddle", type=Path, metavar="BINARY", help="by default, a release build is made")
    parser.add_argument("--idle", type=float, default=30, help="seconds from joining to the reading of memory")
    parser.add_argument("--warm-up", type=float, default=20, help="seconds, before each size of segment")
    parser.add_argument("--duration", type=float, default=10, help="seconds, for each size of segment")
    parser.add_argument("--segments", type=int, nargs="+", default=SEGMENTS_KIB, metavar="KIB")
    args = parser.parse_args()
    args.segments = sorted(set(args.segments))
    if not all(1 <= kib <= OUTPUT_KIB for kib in args.segments):
        parser.error(f"a segment has from 1 to {OUTPUT_KIB} KiB")
    heddle, hadoop = Heddle.find(args.heddle), Hadoop.install()
    if "HEDDLE_LOOPBACK" not in os.environ:
        again = [sys.executable, "-B", *sys.argv, "--heddle", str(heddle.binary)]
        os.execv(sys.executable, [sys.executable, str(ROOT / "peers/loopback.py"), *again])

    with tempfile.TemporaryDirectory(prefix="heddle-node-") as folder:
        outputs = Outputs.write(Path(folder) / "outputs")
        ours, theirs = trial(heddle, heddle, outputs, args), trial(heddle, hadoop, outputs, args)
    print(table("", hadoop.name, [Row(figure, ours[figure], theirs[figure]) for figure in ours]))


if __name__ == "__main__":
    run_main("bench/node", main)
