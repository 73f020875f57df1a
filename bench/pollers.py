"""Runs `churn` alone, then while ten clients poll an idle twin of its RM, then while they poll the RM itself.

The twin has as many nodes and apps, so polling it takes the same CPU, and holds up nothing in the RM under load.
"""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from conf import rm_address
from programs import Failure, Heddle, output_of
from trial import await_ports, run_main, running

API = "/ws/v1/cluster"
# One client for each.
ROUTES = [
    f"{API}/apps",
    f"{API}/apps?states=RUNNING",
    f"{API}/nodes",
    f"{API}/scheduler",
    "/jmx",
    f"{API}/metrics",
    f"{API}/apps?applicationTags=absent",
    f"{API}/apps?applicationTypes=spark&states=RUNNING",
    f"{API}/apps?states=FAILED,KILLED",
    f"{API}/apps?search=application&limit=50",
]

Times = dict[str, list[float]]


@contextmanager
def fresh_rm(heddle: Heddle) -> Iterator[Path]:
    """Gives its configuration folder."""
    with tempfile.TemporaryDirectory(prefix="heddle-pollers-") as folder:
        conf = Path(folder)
        output_of(str(heddle.binary), "bench", "churn", "--write-conf", folder)
        with running(heddle.rm_command("churn", conf), conf / "rm.log") as rm:
            await_ports(rm, conf)
            yield conf


def churn(heddle: Heddle, conf: Path, options: list[str]) -> float:
    """Containers a second."""
    line = output_of(str(heddle.binary), "bench", "churn", "--conf", str(conf), "--no-clean-up", "--json", *options)
    return float(json.loads(line)["containers_per_s"])


@contextmanager
def polling(conf: Path, interval_s: float) -> Iterator[Times]:
    address = rm_address(conf, "webapp.address")
    times: Times = defaultdict(list)
    faults: list[str] = []
    stop = threading.Event()

    def poll(route: str, pause_s: float) -> None:
        while not stop.wait(pause_s):
            started = time.monotonic()
            try:
                with closing(HTTPConnection(address, timeout=60)) as connection:
                    connection.request("GET", route)
                    reply = connection.getresponse()
                    while reply.read(1 << 20):
                        pass
                    if reply.status != 200:
                        faults.append(f"{route} answered {reply.status}")
            except OSError as error:
                faults.append(f"{route}: {error}")
            times[route].append(time.monotonic() - started)
            pause_s = interval_s - times[route][-1]

    step_s = interval_s / len(ROUTES)
    clients = [threading.Thread(target=poll, args=(route, at * step_s)) for at, route in enumerate(ROUTES)]
    for client in clients:
        client.start()
    try:
        yield times
    finally:
        stop.set()
        for client in clients:
            client.join()
    if faults:
        raise Failure(faults[0])


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/pollers", description=__doc__)
    parser.add_argument("--heddle", type=Path, metavar="BINARY", help="by default, a release build is made")
    parser.add_argument("--nodes", default="10000")
    parser.add_argument("--apps", default="10000")
    parser.add_argument("--warm-up", default="10s")
    parser.add_argument("--duration", default="20s")
    parser.add_argument("--interval", type=float, default=1, help="seconds from a client's request to its next")
    args = parser.parse_args()
    heddle = Heddle.find(args.heddle)
    size = ["--nodes", args.nodes, "--apps", args.apps]
    options = [*size, "--warm-up", args.warm_up, "--duration", args.duration]

    with fresh_rm(heddle) as twin:
        churn(heddle, twin, [*size, "--warm-up", "1s", "--duration", "1s"])
        with fresh_rm(heddle) as rm:
            alone = churn(heddle, rm, options)
        with fresh_rm(heddle) as rm, polling(twin, args.interval) as twins_times:
            beside = churn(heddle, rm, options)
        with fresh_rm(heddle) as rm, polling(rm, args.interval) as own_times:
            polled = churn(heddle, rm, options)

    print(f"Containers a second: {alone:,.0f} alone, {beside:,.0f} with the twin polled, {polled:,.0f} when polled")
    print(f"Cost beyond the CPU taken: {1 - polled / beside:.1%}\n")
    print(f"{'Median ms (requests)':<62}{'idle twin':>16}{'under load':>16}")
    for route in ROUTES:
        samples = twins_times[route], own_times[route]
        cells = (f"{1000 * statistics.median(times):.1f} ({len(times)})" for times in samples)
        print(f"{route:<62}" + "".join(f"{cell:>16}" for cell in cells))


if __name__ == "__main__":
    run_main("bench/pollers", main)
