"""Times the console's answers with 10,000 nodes, 10,000 apps, and thousands of queues, users and reservations."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from conf import rm_address, set_keys
from programs import Failure, Heddle, output_of
from trial import await_ports, run_main, running, wait_for

NODES, APPS, NODES_A_RACK, QUEUES, RESERVATIONS = 10_000, 10_000, 40, 2_000, 2_000
# The load plays these, and one in five is busy. The other apps only stay accepted, and need no connection.
PLAYED_APPS = 2_000
TRIES, PAUSE_S, LIMIT_MS, PATIENCE_S = 10, 0.3, 200, 600
ROUTES = [
    "overview",
    "queues",
    "queues?queue=root.g0.q0",
    "queues?q=7",
    "apps",
    "apps?state=waiting&offset=1000",
    "apps?q=no-such-app",
    "apps/APP",
    "nodes",
    "nodes?q=127.1.39",
    "plan",
    "plan?span=604800",
    "bandwidth",
]


class Web:
    def __init__(self, conf: Path) -> None:
        self.address = rm_address(conf, "webapp.address")
        self.opener = build_opener(ProxyHandler({}))

    def call(self, path: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"http://{self.address}/{path}", data, {"Content-Type": "application/json"})
        with self.opener.open(request, timeout=PATIENCE_S) as response:
            return bytes(response.read())

    def ask(self, route: str) -> dict[str, Any]:
        return dict(json.loads(self.call(f"console/api/{route}")))


def widen(conf: Path) -> None:
    """Adds racks, and makes idle queues and a plan of the two queues that this load leaves unused."""
    hosts = (f"127.1.{node // 250}.{1 + node % 250} /rack{node // NODES_A_RACK:03}\n" for node in range(NODES))
    (conf / "racks").write_text("".join(hosts))
    site = {
        "net.topology.node.switch.mapping.impl": "org.apache.hadoop.net.TableMapping",
        "net.topology.table.file.name": str(conf / "racks"),
        "yarn.resourcemanager.reservation-system.enable": "true",
    }
    set_keys(conf, site)
    names = [f"team{number}" for number in range(QUEUES)]
    queues = {"quiet.reservable": "true", "noisy.queues": ",".join(names)}
    queues |= {f"noisy.{name}.capacity": "1w" for name in names}
    set_keys(conf, {f"yarn.scheduler.capacity.root.{k}": v for k, v in queues.items()}, "capacity-scheduler.xml")


def submit(web: Web, number: int) -> None:
    new = json.loads(web.call("ws/v1/cluster/apps/new-application", {}))["application-id"]
    queue = f"team{number % QUEUES}"
    body = {"application-id": new, "application-name": f"job {number}", "queue": queue, "unmanaged-AM": True}
    web.call(f"ws/v1/cluster/apps?user.name=member{number % QUEUES}", body)


def book(web: Web, number: int) -> None:
    arrival = int(time.time() + 60 + 20 * number) * 1000
    stage = {"capability": {"memory": 1024, "vCores": 1}, "num-containers": 1 + number % 40, "duration": 1_800_000}
    definition = {
        "reservation-name": f"batch {number}",
        "arrival": arrival,
        "deadline": arrival + 2_000_000,
        "recurrence-expression": "3600000" if number % 10 == 0 else "0",
        "reservation-requests": {"reservation-request": [stage]},
    }
    new = json.loads(web.call("ws/v1/cluster/reservation/new-reservation", {}))["reservation-id"]
    body = {"queue": "quiet", "reservation-id": new, "reservation-definition": definition}
    web.call(f"ws/v1/cluster/reservation/submit?user.name=user{number}", body)


def report(web: Web) -> bool:
    """Says whether every answer came in time."""
    app = web.ask("apps?queue=root.g0")["apps"]["rows"][0]["id"]
    print(f"{'Route':32} {'KiB':>5} {'Median ms':>10} {'Slowest ms':>11}")
    slowest = 0.0
    for route in ROUTES:
        times = []
        for _ in range(TRIES):
            time.sleep(PAUSE_S)
            began = time.perf_counter()
            size = len(web.call(f"console/api/{route.replace('APP', app)}"))
            times.append(1000 * (time.perf_counter() - began))
        print(f"{route:32} {size / 1024:5.1f} {statistics.median(times):10.1f} {max(times):11.1f}", flush=True)
        slowest = max(slowest, *times)
    return slowest < LIMIT_MS


def measure(heddle: Heddle, conf: Path) -> bool:
    bench = [str(heddle.binary), "bench", "users"]
    output_of(*bench, "--write-conf", str(conf))
    widen(conf)
    web = Web(conf)
    load = [*bench, f"--conf={conf}", f"--nodes={NODES}", f"--apps={PLAYED_APPS // 5}", "--duration=30m"]
    with running(heddle.rm_command("users", conf), conf / "rm.log") as rm:
        await_ports(rm, conf)
        with running(load, conf / "bench.log") as generator:
            print(f"Loading the RM whose console is at http://{web.address}/", file=sys.stderr)

            def has_apps(count: int) -> bool:
                if generator.poll() is not None:
                    raise Failure(f"the load ended early: {(conf / 'bench.log').read_text()}")
                return bool(web.ask("overview")["apps"] >= count)

            wait_for("the load's apps", generator, lambda: has_apps(PLAYED_APPS), PATIENCE_S, pause_s=1)
            for number in range(RESERVATIONS):
                book(web, number)
            for number in range(APPS - PLAYED_APPS):
                submit(web, number)
            wait_for("all the apps", generator, lambda: has_apps(APPS), PATIENCE_S, pause_s=1)
            is_quick = report(web)
            if not has_apps(APPS):
                raise Failure("apps ended during the measurement")
            return is_quick


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/console", description=__doc__)
    parser.add_argument("--heddle", type=Path, metavar="BINARY", help="by default, a release build is made")
    heddle = Heddle.find(parser.parse_args().heddle)
    with tempfile.TemporaryDirectory(prefix="heddle-console-") as folder:
        if not measure(heddle, Path(folder)):
            raise Failure(f"an answer took {LIMIT_MS} ms or more")


if __name__ == "__main__":
    run_main("bench/console", main)
