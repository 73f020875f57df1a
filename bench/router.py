"""Runs the same loads on one RM, directly and through a router, and gives the router's cost for each call."""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

from conf import RM, free_ports, set_keys
from figures import Report
from programs import Hadoop, Heddle, output_of
from stores import configured
from trial import await_port, await_ports, blaming, run_main, running

# A load, and its size. Only these loads count every call that they make.
CALLS = {
    "A small `allocate`": ("churn", ["--nodes", "20", "--apps", "4000"]),
    "A large `allocate`": ("churn", ["--nodes", "500", "--apps", "100"]),
    "A submission, with its id and reports": ("submit", ["--apps", "1000000"]),
}


def trial(heddle: Heddle, hadoop: Hadoop, load: str, options: list[str], is_routed: bool) -> Report:
    """The report's CPU is the router's if there is one, and otherwise the RM's."""
    print(f"== {load}, {'through a router' if is_routed else 'directly'}", file=sys.stderr)
    with ExitStack() as stack:
        conf = stack.enter_context(configured(heddle, hadoop, load, "zookeeper"))
        set_keys(conf, {f"{RM}recovery.enabled": "true"})
        daemon = stack.enter_context(running(heddle.rm_command(load, conf), conf / "rm.log"))
        await_ports(daemon, conf)
        if is_routed:
            member, conf = conf, conf / "router"
            conf.mkdir()
            shutil.copy(member / "yarn-site.xml", conf)
            ports = zip(["address", "scheduler.address", "webapp.address"], free_ports(3), strict=True)
            addresses = {f"{RM}{key}": f"127.0.0.1:{port}" for key, port in ports}
            # The nodes' port stays the member's.
            set_keys(conf, {**addresses, "heddle.router.members": str(member)})
            stack.enter_context(blaming(load, conf / "log"))
            daemon = stack.enter_context(running([str(heddle.binary), "router", "--conf", str(conf)], conf / "log"))
            await_port(daemon, "the router", addresses[f"{RM}address"])
        target = ["--conf", str(conf), "--pid", str(daemon.pid), "--no-clean-up", "--json"]
        report: Report = json.loads(output_of(str(heddle.binary), "bench", load, *target, *options))
        return report


def calls_per_second(report: Report) -> float:
    return float(report["submissions_per_s"] or report["allocate_ms"]["count"] / report["measured_s"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/router", description=__doc__)
    parser.add_argument("--heddle", type=Path, metavar="BINARY", help="by default, a release build is made")
    parser.add_argument("--warm-up", default="5s")
    parser.add_argument("--duration", default="10s")
    args = parser.parse_args()
    heddle, hadoop = Heddle.find(args.heddle), Hadoop.install()

    print("| Call | Grants | Direct, a second | Routed | Median, direct | Routed | The router's CPU for each |")
    print("|---|---|---|---|---|---|---|")
    for call, (load, size) in CALLS.items():
        options = [*size, "--warm-up", args.warm_up, "--duration", args.duration]
        reports = [trial(heddle, hadoop, load, options, is_routed) for is_routed in (False, True)]
        rates = [calls_per_second(report) for report in reports]
        medians = [f"{report['allocate_ms']['p50']:.2f} ms" if report["allocate_ms"] else "" for report in reports]
        cpu_us = 1e6 * reports[1]["rm"]["cores"] / rates[1]
        grants = (reports[1]["containers_per_s"] or 0) / rates[1]
        cells = [call, f"{grants:,.0f}", *(f"{rate:,.0f}" for rate in rates), *medians, f"{cpu_us:,.0f} µs"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    run_main("bench/router", main)
