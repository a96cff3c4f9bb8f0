"""What the benchmark commands share."""

from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent.parent
ROOT = BENCHMARKS.parent
#: Generated data and installed peers. Delete it at will.
CACHE = BENCHMARKS / ".work"
