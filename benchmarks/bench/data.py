"""Seeded recordings with the header `type,ts,key,v`, one row a millisecond."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

from . import CACHE

#: 2025-01-01T00:00:00Z, in milliseconds.
START = 1_735_689_600_000
KEYS = 1_000
VALUES = 1_000


def uniform(rows: int) -> Path:
    """A, B and C alike."""
    return _cached(f"uniform-{rows}", lambda: _rows(rows, lambda _: "ABC"))


def skewed(rows: int, one_in: int = 1_000) -> Path:
    """One row in so many is a C."""
    types = _with_rare("C", one_in)
    return _cached(f"skewed-{one_in}-{rows}", lambda: _rows(rows, lambda _: types))


def drifting(rows: int, first: str, second: str) -> Path:
    """One stream is rare in the first half, and another in the second."""
    halves = _with_rare(first, 1_000), _with_rare(second, 1_000)
    name = f"drifting-{first}{second}-{rows}"
    return _cached(name, lambda: _rows(rows, lambda row: halves[2 * row // rows]))


def keyed(rows: int, keys: int) -> Path:
    """So many keys, in turn."""
    return _cached(
        f"keyed-{keys}-{rows}",
        lambda: (f"A,{START + row},{row % keys},{row % VALUES}\n" for row in range(rows)),
    )


def _with_rare(rare: str, one_in: int) -> str:
    return rare * 2 + "ABC".replace(rare, "") * (one_in - 1)


def _rows(rows: int, types_at: Callable[[int], str]) -> Iterator[str]:
    draw = random.Random(1).random
    for row in range(rows):
        types = types_at(row)
        kind = types[int(draw() * len(types))]
        yield f"{kind},{START + row},{int(draw() * KEYS)},{int(draw() * VALUES)}\n"


def _cached(name: str, lines: Callable[[], Iterator[str]]) -> Path:
    path = CACHE / "data" / f"{name}.csv"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        with partial.open("w", encoding="ascii") as file:
            file.write("type,ts,key,v\n")
            file.writelines(lines())
        partial.rename(path)
    return path
