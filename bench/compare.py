"""Puts each load on Heddle's ResourceManager and then on stock Hadoop's, prints the ratios, and draws the chart."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import sys
from pathlib import Path

import chart
from figures import HEADLINES, Comparison
from programs import ROOT, Failure, Hadoop, Heddle
from trial import measure, run_main

# Hadoop takes too long to set up `scale`.
USUAL_LOADS = ["churn", "fair", "users", "steady"]
PASSED_ON = {"--warm-up": "TIME", "--duration": "TIME", "--nodes": "N", "--apps": "N"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    about_loads = f"any of {', '.join(HEADLINES)} (default: {' '.join(USUAL_LOADS)})"
    parser.add_argument("loads", nargs="*", default=USUAL_LOADS, metavar="LOAD", help=about_loads)
    for option, value in PASSED_ON.items():
        parser.add_argument(option, dest=option, metavar=value, help="as for `heddle bench`")
    for option, value, default, about in [
        ("--heddle", "FILE", None, "the binary to use, in place of a release build"),
        ("--chart", "FILE", ROOT / "docs/performance.svg", "where to draw (default: docs/performance.svg)"),
        ("--reports", "DIR", ROOT / "target/bench", "where to keep each load's reports (default: target/bench)"),
    ]:
        parser.add_argument(option, type=Path, metavar=value, default=default, help=about)
    parser.add_argument("--redraw", action="store_true", help="run nothing, and use the reports that were kept")
    args = parser.parse_args()
    for load in args.loads:
        if load not in HEADLINES:
            parser.error(f"there is no load {load!r}: choose from {', '.join(HEADLINES)}")
    if not args.chart.parent.is_dir():
        parser.error(f"--chart: {args.chart.parent} is not a folder")
    return args


def run_loads(args: argparse.Namespace) -> None:
    """Goes on past a load that fails, since the others take minutes and are worth keeping."""
    options = [f"{option}={vars(args)[option]}" for option in PASSED_ON if vars(args)[option] is not None]
    heddle = Heddle.find(args.heddle)
    hadoop = Hadoop.install()
    args.reports.mkdir(parents=True, exist_ok=True)
    failed = []
    for load in args.loads:
        try:
            ours, theirs = (measure(heddle, program, load, options) for program in (heddle, hadoop))
        except Failure as failure:
            print(f"bench/compare: {failure}", file=sys.stderr)
            failed.append(load)
            continue
        comparison = Comparison(load, len(os.sched_getaffinity(0)), hadoop.name, ours, theirs)
        (args.reports / f"{load}.json").write_text(json.dumps(dataclasses.asdict(comparison)) + "\n")
        print(comparison.table(), flush=True)
    if failed:
        raise Failure(f"no chart was drawn, since {' and '.join(failed)} failed; --redraw can draw the other loads")


def kept(reports: Path, load: str) -> Comparison:
    file = reports / f"{load}.json"
    try:
        return Comparison(**json.loads(file.read_text()))
    except (OSError, TypeError, ValueError) as error:
        raise Failure(f"cannot read the reports of {load} in {file}: {error}") from error


def main() -> None:
    args = parse_arguments()
    if not args.redraw:
        run_loads(args)
    comparisons = [kept(args.reports, load) for load in args.loads]
    if args.redraw:
        print(*(comparison.table() for comparison in comparisons), sep="\n")
    args.chart.write_text(chart.draw(comparisons), encoding="utf-8")
    print(f"Drew {args.chart}")


if __name__ == "__main__":
    run_main("bench/compare", main)
