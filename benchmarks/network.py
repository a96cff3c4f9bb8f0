#!/usr/bin/env python3
"""Compare what the strategies send, in simulated fleets. Every run must give the central results."""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench import CACHE, ROOT, fleets, measure
from bench.measure import print_header, print_row

STRATEGIES = ("central", "filter", "auto")
MECHANISMS = ("nfa", "tree", "join", "auto")
#: `auto` may send at most this many times the bytes of `filter`.
WORST_RATIO = 1.1


def simulate(binary: Path, scenario: Path, *flags: str) -> Any:
    """The report of a run. Exits unless that gave all the central results and no others."""
    command = [str(binary), "simulate", str(scenario), "--json", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    report = json.loads(done.stdout) if done.returncode == 0 else None
    if report is None or report["gaps"]:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout[:2000]}{done.stderr[-2000:]}")
    return report


def sent(report: Any) -> int:
    """Data and control bytes, on all links."""
    return int(report["bytes"]["data"] + report["bytes"]["control"])


def table(binary: Path, arguments: argparse.Namespace) -> None:
    """Each strategy with each mechanism, on one scenario."""
    print_header(
        "strategy",
        "mechanism",
        "bytes",
        "of central",
        "into the cloud",
        "delay p50, p99 (ms)",
        "peak KiB: cloud, others",
        "central results found",
        "extra",
    )
    most = 0
    for strategy in STRATEGIES:
        for mechanism in MECHANISMS:
            flags = (f"--strategy={strategy}", f"--mechanism={mechanism}")
            report = simulate(binary, arguments.scenario, *flags)
            most = most or sent(report)
            cloud, *others = (node["peak_memory_bytes"] // 1024 for node in report["nodes"])
            central, delay = report["central"], report["delay_ms"]
            print_row(
                f"`{strategy}`",
                f"`{mechanism}`",
                f"{sent(report):,}",
                f"{sent(report) / most:.1%}",
                f"{report['bytes']['into_cloud']:,}",
                f"{delay['p50']:,}, {delay['p99']:,}",
                f"{cloud:,}, {max(others, default=0):,}",
                f"{central['results'] - central['missing']:,} of {central['results']:,}",
                str(central["extra"]),
            )


def random_fleets(binary: Path, arguments: argparse.Namespace) -> None:
    """`auto` against `filter`. Exits if it is ever much worse at rules in the cloud."""
    ratios, clause = {}, "" if arguments.homes else " ROAMING"
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        scenario = fleets.write(seed, arguments.events, CACHE / "fleets", clause)
        auto, filtered = (
            sent(simulate(binary, scenario, f"--seed={seed}", f"--strategy={strategy}"))
            for strategy in ("auto", "filter")
        )
        ratios[seed] = auto / filtered
        print(f"{scenario}: {auto:,} / {filtered:,} = {ratios[seed]:.3f}", file=sys.stderr)

    values = sorted(ratios.values())
    cuts = statistics.quantiles(values, n=20, method="inclusive") if values[1:] else values * 19
    shown = (values[0], cuts[1], cuts[4], cuts[9], cuts[14], cuts[17], values[-1])
    print_header("fleets", "best", "10%", "25%", "median", "75%", "90%", "worst")
    print_row(str(len(values)), *(f"{ratio:.2f}" for ratio in shown))
    worse = [seed for seed, ratio in ratios.items() if ratio > WORST_RATIO]
    if worse and not arguments.homes:
        sys.exit(f"`auto` sends over {WORST_RATIO} times the bytes of `filter` at seeds {worse}")


PARTS = {part.__name__: part for part in (table, random_fleets)}


def main() -> None:
    """Prints a table for each part."""
    parser = measure.basic_parser(__doc__, list(PARTS))
    town = ROOT / "simulations" / "examples" / "town.toml"
    parser.add_argument("--scenario", type=Path, default=town, help="for `table`")
    parser.add_argument("--seeds", type=int, default=100, help="how many fleets; default: 100")
    parser.add_argument("--first-seed", type=int, default=0, help="default: 0")
    parser.add_argument("--events", type=int, default=50_000, help="of a fleet; default: 50,000")
    parser.add_argument("--homes", action="store_true", help="let the fleets' keys have homes")
    arguments = parser.parse_args()
    if arguments.seeds < 1:
        parser.error("--seeds must be 1 or more")
    binary = measure.binary(arguments)
    for name in arguments.only or PARTS:
        PARTS[name](binary, arguments)


if __name__ == "__main__":
    main()
