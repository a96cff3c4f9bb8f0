#!/usr/bin/env python3
"""Compare fogcep's mechanisms, and measure how it scales with rules, rows and keys."""

from collections.abc import Callable
from itertools import permutations
from pathlib import Path

from bench import BENCHMARKS, data, measure
from bench.measure import Fogcep, print_header, print_row

MECHANISMS = ("nfa", "tree", "join", "auto")
STREAMS = "".join(f"STREAM {name} (key INT, v INT);\n" for name in "ABC")
RISING = "a.v < b.v AND b.v < c.v"


def workload(name: str) -> str:
    """The rules of a workload."""
    return (BENCHMARKS / "workloads" / f"{name}.cep").read_text(encoding="utf-8")


def sequence(where: str, seconds: int, name: str = "r") -> str:
    """A rule for an A, a B and a C of one key."""
    return (
        f"RULE {name} PATTERN SEQ(A a, B b, C c) PARTITION BY key WHERE {where} "
        f"WITHIN {seconds} SECONDS RETURN a.ts AS began;\n"
    )


def passing(share: float) -> str:
    """Conditions that so much of each stream meets."""
    return " AND ".join(f"{step}.v < {round(share * data.VALUES)}" for step in "abc")


def compare(fogcep: Fogcep, rows: int, title: str, cases: dict[str, tuple[str, Path]]) -> None:
    """A table of each mechanism's speed in each case."""
    print_header(title, "results", *(f"{name}, M events/s" for name in MECHANISMS))
    for case, (rule, file) in cases.items():
        runs = {m: fogcep.measure(STREAMS + rule, file, f"--mechanism={m}") for m in MECHANISMS}
        measure.require_agreement(f"{title} {case}", runs)
        print_row(case, f"{runs['auto'].results:,}", *(run.rate(rows) for run in runs.values()))


def selectivity(fogcep: Fogcep, rows: int) -> None:
    """More and more events pass their step's condition."""
    file = data.uniform(rows)
    cases = {f"{share:.0%}": (sequence(passing(share), 30), file) for share in (0.01, 0.1, 0.3)}
    compare(fogcep, rows, "selectivity", cases)


def window(fogcep: Fogcep, rows: int) -> None:
    """The window grows."""
    file = data.uniform(rows)
    cases = {f"{seconds} s": (sequence(passing(0.1), seconds), file) for seconds in (3, 30, 120)}
    compare(fogcep, rows, "window", cases)


def skew(fogcep: Fogcep, rows: int) -> None:
    """The last step's stream grows rare."""
    rule = sequence(RISING, 20)
    cases = {f"1 in {n:,}": (rule, data.skewed(rows, n)) for n in (10, 100, 1_000)}
    compare(fogcep, rows, "share of C", cases)


def drift(fogcep: Fogcep, rows: int) -> None:
    """The rare stream changes halfway: `auto` against each order that never changes."""
    rules = STREAMS + sequence(RISING, 20)
    # From A to B the best order changes. From C to A it does not, and `auto` can at most tie.
    for first, second in (("A", "B"), ("C", "A")):
        file = data.drifting(rows, first, second)
        runs = {"auto": fogcep.measure(rules, file)}
        for order in map(",".join, permutations("abc")):
            runs[order] = fogcep.measure(rules, file, f"--order={order}")
        measure.require_agreement(f"drift from {first} to {second}", runs)
        print_header(f"{first} rare, then {second}: order", "M events/s", "auto is")
        for name, run in runs.items():
            print_row(name, run.rate(rows), f"{run.seconds / runs['auto'].seconds:.2f}x")


def many_rules(fogcep: Fogcep, rows: int) -> None:
    """Each rule wants its own values of `v`."""
    file = data.uniform(rows)

    def rule(n: int) -> str:
        wanted = (f"{step}.v = {(n + 7 * i) % data.VALUES}" for i, step in enumerate("abc"))
        return sequence(" AND ".join(wanted), 30, f"r{n}")

    counts = (1, 10, 100, 1_000)
    runs = {n: fogcep.measure(STREAMS + "".join(map(rule, range(n))), file) for n in counts}
    print_header("rules", "M events/s", "of one rule's speed", "peak MiB")
    for count, run in runs.items():
        print_row(
            f"{count:,}", run.rate(rows), f"{runs[1].seconds / run.seconds:.2f}", run.memory()
        )


def length(fogcep: Fogcep, rows: int) -> None:
    """Ten times the rows."""
    runs = {
        count: fogcep.measure(workload("any"), data.uniform(count)) for count in (rows, rows * 10)
    }
    print_header("rows", "seconds", "times as long", "peak MiB")
    for count, run in runs.items():
        ratio = run.seconds / runs[rows].seconds
        print_row(f"{count:,}", f"{run.seconds:.3f}", f"{ratio:.1f}", run.memory())


def keys(fogcep: Fogcep, rows: int) -> None:
    """Every key has an alarm with a pending timer. Memory is counted above that of few keys."""
    rules = (
        "STREAM S (key INT, v INT);\n"
        "RULE quiet ALARM ON S PARTITION BY key RAISE WHEN SILENT FOR 1 DAY;"
    )
    few, many = 10, rows // 2
    runs = {count: fogcep.measure(rules, data.keyed(rows, count)) for count in (few, many)}
    print_header("keys with an alarm", "M events/s", "peak MiB", "bytes a key")
    for count, run in runs.items():
        each = f"{(run.peak_bytes - runs[few].peak_bytes) / (many - few):.0f}" * (count == many)
        print_row(f"{count:,}", run.rate(rows), run.memory(), each)


def parsing(fogcep: Fogcep, rows: int) -> None:
    """The file with no rule, which bounds every other figure."""
    run = fogcep.measure(STREAMS, data.uniform(rows))
    print_header("only parsing", "M events/s", "ns a row", "peak MiB")
    print_row("CSV", run.rate(rows), f"{run.seconds / rows * 1e9:.0f}", run.memory())


PARTS: dict[str, Callable[[Fogcep, int], None]] = {
    part.__name__: part
    for part in (parsing, selectivity, window, skew, drift, many_rules, length, keys)
}


def main() -> None:
    """Prints a table for each part."""
    arguments = measure.parser(__doc__, list(PARTS)).parse_args()
    fogcep = Fogcep(arguments)
    for name in arguments.only or PARTS:
        PARTS[name](fogcep, arguments.rows)


if __name__ == "__main__":
    main()
