#!/usr/bin/env python3
"""Measure what late events cost a fleet of real processes with default settings."""

import json
import sys
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from threading import Event
from typing import Any

from bench import measure
from bench.live import CLOUD, PATIENCE_SECONDS, Client, Fleet, wait_for
from bench.measure import print_header, print_row

GATEWAY, DAY, LATE_SECONDS = "gateway", 86_400, 5
#: `seen` remembers every key for ever, so a replay must start from a saved state.
RULES = """
STREAM probe (unit INT, deg FLOAT) TIME FROM ts;
RULE seen SELECT unit, count(*) AS n, deg FROM probe GROUP BY unit HAVING deg > 100;
RULE warm ALARM ON probe PARTITION BY unit RAISE WHEN deg > 8 FOR 10 MINUTES;
RULE hourly SELECT unit, avg(deg) AS mean FROM probe WINDOW TUMBLING 1 HOUR GROUP BY unit;
"""


def post(client: Client, stream: str, events: Iterable[Mapping[str, float]]) -> None:
    """In requests of 10,000 events, all of which must be accepted."""
    lines = [json.dumps(event) for event in events]
    for first in range(0, len(lines), 10_000):
        part = lines[first : first + 10_000]
        status, answer = client.request(f"/v1/streams/{stream}", "\n".join(part).encode())
        if status != 200 or json.loads(answer)["accepted"] != len(part):
            sys.exit(f"not accepted: {status} {answer!r}")


class Results:
    """Follows the coordinator's result log."""

    def __init__(self, fleet: Fleet) -> None:
        self.client, self.cursor = fleet.client(CLOUD), 0

    def until(self, rule: str, **data: object) -> dict[str, Any]:
        """Reads on to the next result of that rule with those values."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            for result in self.client.results(self.cursor):
                self.cursor = result["cursor"]
                if result["rule"] == rule and data.items() <= result["data"].items():
                    return result
        sys.exit(f"no result of {rule} with {data} came")


def processor_seconds(fleet: Fleet) -> float:
    """What all threads of all nodes have used."""
    tasks = (Path(f"/proc/{it.process.pid}/task") for it in fleet.nodes.values())
    stats = (stat for task in tasks for stat in task.glob("*/schedstat"))
    return sum(int(stat.read_text().split()[0]) for stat in stats) / 1e9


def start(fleet: Fleet) -> Client:
    """One gateway that runs the rules. Gives a connection to it."""
    fleet.add(GATEWAY, CLOUD, "--ingest", "--ingest-rate=1GiB")
    fleet.apply(RULES)
    return fleet.client(GATEWAY)


def keys(binary: Path) -> None:
    """One late event, after a million events that are spread over few keys or over many."""
    print_header("keys", "ms until corrected", "processor ms")
    for count in (1_000, 1_000_000):
        with Fleet(binary) as fleet:
            client, results = start(fleet), Results(fleet)
            for first in range(0, 1_000_000, 10_000):
                units = (number % count for number in range(first, first + 10_000))
                post(client, "probe", ({"unit": it, "deg": 4, "ts": time.time()} for it in units))
            post(client, "probe", [{"unit": -1, "deg": 101, "ts": time.time()}])
            results.until("seen", unit=-1)

            waits, costs = [], []
            for unit in range(9):
                post(client, "probe", [{"unit": unit, "deg": 101, "ts": (sent := time.time())}])
                timely = results.until("seen", unit=unit)["data"]["n"]
                began, used = time.monotonic(), processor_seconds(fleet)
                post(client, "probe", [{"unit": unit, "deg": 4, "ts": sent - 0.5}])
                results.until("seen", unit=unit, n=timely + 1)
                waits.append(time.monotonic() - began)
                costs.append(processor_seconds(fleet) - used)
        print_row(f"{count:,}", *(f"{median(it) * 1e3:.0f}" for it in (waits, costs)))


def alert_delays(fleet: Fleet, done: Event) -> list[float]:
    """Times the results of other keys of the same rule, from when `LATE` has passed."""
    client, results = fleet.client(GATEWAY), Results(fleet)
    delays: list[float] = []
    while not done.wait(0.02):
        unit, due = 1000 + len(delays), time.time() + 0.05
        post(client, "probe", [{"unit": unit, "deg": 101, "ts": due - LATE_SECONDS}])
        results.until("seen", unit=unit)
        delays.append(time.time() - due)
    return delays


def backlog(binary: Path) -> None:
    """A logger uploads a day of readings, one a second, while other keys give results."""
    print_header("events", "s until corrected", "other alerts", "their median ms", "their most ms")
    with Fleet(binary) as fleet, ThreadPoolExecutor() as pool:
        client, results, done = start(fleet), Results(fleet), Event()
        others = pool.submit(alert_delays, fleet, done)
        try:
            time.sleep(1)
            end = int(time.time()) - 60
            # It is too warm for the first 20 minutes of every hour. The last reading is unique.
            day = [
                {"unit": 7, "ts": end - it, "deg": 4 + 9 * (it % 3600 > 2400)}
                for it in range(DAY, 0, -1)
            ]
            day += [{"unit": 7, "ts": end, "deg": 101}, {"unit": 7, "ts": end + 10, "deg": 4}]
            began = time.monotonic()
            post(client, "probe", day)
            results.until("seen", unit=7, n=DAY + 1)
            wait_for(
                "the corrections",
                lambda: not any(it["correcting"] for it in fleet.get("/v1/rules")),
            )
            seconds = time.monotonic() - began
        finally:
            done.set()
        delays = others.result()
    figures = (f"{it * 1e3:.0f}" for it in (median(delays), max(delays)))
    print_row(f"{len(day):,}", f"{seconds:.1f}", str(len(delays)), *figures)


def main() -> None:
    """Runs both parts, unless one is named."""
    parts = {part.__name__: part for part in (keys, backlog)}
    arguments = measure.basic_parser(__doc__, list(parts)).parse_args()
    for name in arguments.only or parts:
        parts[name](measure.binary(arguments))


if __name__ == "__main__":
    main()
