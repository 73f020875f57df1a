"""Times how long Heddle's RM and stock Hadoop's take to recover from `kill -9`, and how fast each accepts apps."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from figures import Figure, Report, Row, table
from programs import Failure, Hadoop, Heddle
from stores import STORES, configured
from trial import await_ports, blaming, run_main, running

PARTS = ["recovery", "submissions"]
MILESTONES = {
    "First node back": None,
    "All nodes back": "nodes_s",
    "All AMs back": "masters_s",
    "Every app charged its containers": "charged_s",
}
READY = "heddle: ready:"
# The load's heartbeat interval. By then every node and AM is waiting, so none of the time is spent on their timers.
OUTAGE_S = 3


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/restart", description=__doc__)
    for option, value, default, about in [
        ("--apps", "N", "5000", "that are recovered"),
        ("--nodes", "N", "10000", "that are recovered"),
        ("--containers", "N", "200000", "that are recovered"),
        ("--warm-up", "TIME", "10s", "of submissions"),
        ("--duration", "TIME", "10s", "of submissions, at most"),
    ]:
        parser.add_argument(option, metavar=value, default=default, help=f"{about} (default: {default})")
    parser.add_argument("--patience", type=float, default=180, metavar="SECONDS", help="for a recovery (default: 180)")
    parser.add_argument("--store", choices=["local", "zookeeper"], default="local", help="that is recovered from")
    parser.add_argument("--only", choices=PARTS, help="run one of the two parts")
    parser.add_argument("--heddle", type=Path, metavar="FILE", help="the binary to use, in place of a release build")
    return parser.parse_args()


@contextmanager
def generating(generator: Heddle, load: str, conf: Path, options: list[str]) -> Iterator[subprocess.Popen[str]]:
    command = [str(generator.binary), "bench", load, "--conf", str(conf), "--no-clean-up", "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as bench:
        try:
            yield bench
        finally:
            bench.kill()


def relay(bench: subprocess.Popen[str], until: str | None = None) -> bool:
    """Shows its progress. Returns whether it came to a line that starts with `until`."""
    for line in bench.stderr or []:
        if until and line.startswith(until):
            return True
        sys.stderr.write(line)
    return False


def report_of(bench: subprocess.Popen[str]) -> Report:
    relay(bench)
    line, _ = bench.communicate()
    if bench.returncode:
        raise Failure("`heddle bench` failed")
    report: Report = json.loads(line)
    return report


def recover(generator: Heddle, program: Heddle | Hadoop, conf: Path, size: list[str], patience: float) -> Report | None:
    """The report's `start_s` is filled in. `None` if the RM is still at it `patience` seconds after its start."""
    command, log = program.rm_command("restart", conf), conf / "rm.log"
    with blaming(f"restart on {program.name}", log), running(command, log) as first:
        await_ports(first, conf)
        with generating(generator, "restart", conf, size) as bench:
            if not relay(bench, until=READY):
                raise Failure("`heddle bench` ended before it was ready")
            first.kill()
            first.wait()
            time.sleep(OUTAGE_S)
            started = time.time()
            with running(command, log) as second:
                timer = threading.Timer(patience, bench.kill)
                timer.start()
                try:
                    await_ports(second, conf)
                    report = report_of(bench)
                except Failure:
                    if time.time() - started < patience or second.poll() is not None:
                        raise
                    return None
                finally:
                    timer.cancel()
    report["recovery"]["start_s"] = report["recovery"]["back_unix_s"] - started
    return report


def submit(generator: Heddle, program: Heddle | Hadoop, conf: Path, times: list[str]) -> float:
    """Submissions a second."""
    log = conf / "rm.log"
    with blaming(f"submit on {program.name}", log), running(program.rm_command("submit", conf), log) as rm:
        await_ports(rm, conf)
        with generating(generator, "submit", conf, times) as bench:
            return float(report_of(bench)["submissions_per_s"])


def compare_recovery(heddle: Heddle, hadoop: Hadoop, args: argparse.Namespace) -> str:
    size = ["--apps", args.apps, "--nodes", args.nodes, "--containers", args.containers]

    def trial(program: Heddle | Hadoop) -> Report | None:
        print(f"== restart on {program.name}, with {STORES[args.store]}", file=sys.stderr)
        with configured(heddle, hadoop, "restart", args.store) as conf:
            return recover(heddle, program, conf, size, args.patience)

    def since_start(report: Report | None, key: str | None) -> float | None:
        return float(report["recovery"]["start_s"] + (report["recovery"][key] if key else 0)) if report else None

    if not (ours := trial(heddle)):
        raise Failure(f"Heddle had not recovered after {args.patience:g} s")
    theirs = trial(hadoop)
    rows = [
        Row(Figure(title, "s"), since_start(ours, key), since_start(theirs, key)) for title, key in MILESTONES.items()
    ]
    held = f"{ours['apps']:,} apps, {ours['nodes']:,} nodes and {ours['recovery']['containers']:,} containers"
    lines = [f"Recovery of {held}, from {STORES[args.store]}", table("From the RM's start", hadoop.name, rows)]
    if not theirs:
        lines.append(f"{hadoop.name} had not recovered after {args.patience:g} s")
    return "\n".join(lines)


def compare_submissions(heddle: Heddle, hadoop: Hadoop, args: argparse.Namespace) -> str:
    def trial(program: Heddle | Hadoop, store: str) -> float:
        print(f"== submit on {program.name}, with {STORES[store]}", file=sys.stderr)
        with configured(heddle, hadoop, "submit", store) as conf:
            return submit(heddle, program, conf, ["--warm-up", args.warm_up, "--duration", args.duration])

    rows = [
        Row(Figure(f"With {words}", "", more_is_better=True), trial(heddle, store), trial(hadoop, store))
        for store, words in STORES.items()
    ]
    return table("Submissions accepted a second", hadoop.name, rows)


def main() -> None:
    args = parse_arguments()
    heddle = Heddle.find(args.heddle)
    hadoop = Hadoop.install()
    for part, compare in zip(PARTS, [compare_recovery, compare_submissions], strict=True):
        if args.only in (None, part):
            print(compare(heddle, hadoop, args), flush=True)


if __name__ == "__main__":
    run_main("bench/restart", main)
