"""Random fleets and rules, as scenarios for `fogcep simulate`."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from random import Random

#: A device's `v` is uniform below this.
VALUES = 10_000


@dataclass(frozen=True)
class Stream:
    """A stream, and the seconds between two events of one device."""

    name: str
    every: int


def write(seed: int, events: int, folder: Path, clause: str) -> Path:
    """Writes that seed's scenario, of about so many events, and gives its path.

    Each stream gets that clause.
    """
    rng = Random(seed)
    gateways, nodes = tree(rng)
    streams = [Stream(name, rng.choice([10, 30, 60, 300])) for name in "ABCD"[: rng.randint(1, 4)]]
    hours = rng.choice([2, 6, 24])
    rate = sum(1 / stream.every for stream in streams)
    count = max(round(events / (hours * 3600 * rate)), len(gateways))
    seconds = max(round(events / (count * rate)), 3600)
    locality = rng.choice(["together", "together", "apart", "shuffled"])
    habits = {
        "count": count,
        "for": f"{seconds}s",
        "precision": rng.choice(["1ms", "1s", "10s"]),
        "moving": rng.choice([0.0, 0.0, 0.05, 0.5]),
        "move_every": rng.choice(["10m", "1h"]),
    }
    tables = [devices(s, placed(gateways, locality, rng), habits) for s in streams]
    text = [
        f"STREAM {stream.name} (key INT, zone INT, v INT, x FLOAT){clause};" for stream in streams
    ]
    text += [f"RULE r{n} {rule(streams, rng)};" for n in range(rng.randint(1, 12))]

    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{seed}.cep").write_text("\n".join(text) + "\n", encoding="utf-8")
    scenario = folder / f"{seed}.toml"
    scenario.write_text("\n".join([f'rules = "{seed}.cep"\n', *nodes, *tables]), encoding="utf-8")
    return scenario


def table(name: str, keys: dict[str, object]) -> str:
    """One of an array of TOML tables."""
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    return f"[[{name}]]\n{''.join(lines)}"


def tree(rng: Random) -> tuple[list[str], list[str]]:
    """The gateways' names, and a table for each node: relays under relays, and then gateways."""
    relays = ["cloud", *(f"relay-{n}" for n in range(rng.randint(0, 4)))]
    gateways = [f"gateway-{n}" for n in range(rng.randint(2, 12))]
    nodes = []
    for number, name in enumerate([*relays[1:], *gateways], start=1):
        above = relays[:number]
        parent = above[max(rng.randrange(len(above)), rng.randrange(len(above)))]
        others = [relay for relay in above if relay != parent]
        keys: dict[str, object] = {
            "name": name,
            "parent": parent,
            "backups": rng.sample(others, min(len(others), rng.randint(0, 1))),
            "latency": rng.choice(["2ms", "20ms", "100ms"]),
            "bandwidth": rng.choice(["256kbit", "10Mbit", "100Mbit"]),
        }
        nodes.append(table("node", keys))
    return gateways, nodes


def placed(gateways: list[str], locality: str, rng: Random) -> list[str]:
    """Where a stream's keys are dealt: with those of the other streams, or elsewhere."""
    if locality == "together":
        return gateways
    count = rng.randint(1, len(gateways) // 2) if locality == "apart" else len(gateways)
    return rng.sample(gateways, count)


def devices(stream: Stream, gateways: list[str], habits: dict[str, object]) -> str:
    """The table that generates a stream."""
    keys = {
        "stream": stream.name,
        "on": gateways,
        "key": "key",
        "every": f"{stream.every}s",
        "fields.zone.groups": 3,
        "fields.v": [0, VALUES - 1],
        "fields.x.mean": 50,
        "fields.x.deviation": 10,
        "fields.x.inertia": 0.9,
    }
    return table("devices", keys | habits)


def rule(streams: list[Stream], rng: Random) -> str:
    """A filter, a pattern, a window or an alarm."""
    a, b, c = (rng.choice(streams) for _ in range(3))
    within = min(a.every, b.every, c.every) * rng.choice([2, 5, 10])
    window = rng.choice([300, 900, 3600])

    def passes(step: str = "") -> str:
        share = math.exp(rng.uniform(math.log(0.001), math.log(0.5)))
        bound = round(share * VALUES)
        return f"{step}v " + rng.choice([f"< {bound}", f">= {VALUES - bound}"])

    def pattern(steps: str, variables: str, clauses: str = "") -> str:
        where = " AND ".join(passes(f"{variable}.") for variable in variables)
        return (
            f"PATTERN {steps} PARTITION BY key WHERE {where} WITHIN {within} SECONDS {clauses} "
            "RETURN a.x AS x"
        )

    return rng.choice(
        [
            f"SELECT key, x FROM {a.name} WHERE {passes()}",
            pattern(f"SEQ({a.name} a, {b.name} b)", "ab", rng.choice(["", "MATCH NEXT"])),
            pattern(f"AND({a.name} a, {b.name} b)", "ab"),
            pattern(f"SEQ({a.name} a, {b.name} b, {c.name} c)", "abc"),
            pattern(f"SEQ({a.name} a, NOT {b.name} b)", "ab"),
            (
                f"SELECT avg(x) AS mean FROM {a.name} WINDOW TUMBLING {window} SECONDS GROUP BY key "
                f"HAVING mean > {rng.randint(50, 75)}"
            ),
            (
                f"SELECT count(*) AS n, max(x) AS most FROM {a.name} WHERE {passes()} "
                f"WINDOW TUMBLING {window} SECONDS {rng.choice(['', 'GROUP BY zone'])}"
            ),
            (
                f"ALARM ON {a.name} PARTITION BY key RAISE WHEN x > {rng.randint(60, 80)} "
                f"FOR {a.every * rng.randint(1, 3)} SECONDS"
            ),
        ]
    )
