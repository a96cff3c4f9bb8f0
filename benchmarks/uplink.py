#!/usr/bin/env python3
"""Count the bytes on a gateway's real uplink, beside those of a mosquitto bridge."""

import json
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench import live, measure, mqtt
from bench.measure import print_header, print_row

SENSORS = 50
REPORT_SECONDS = 10
#: IPv4, and TCP with timestamps.
HEADER_BYTES = 52
MONTH_SECONDS = 30 * 86_400

STREAM = (
    "STREAM freezer (id TEXT, temp FLOAT, humidity FLOAT, door BOOL) TIME FROM ts MQTT 'store/+/+'"
)
RULES = (
    (
        "warm ALARM ON freezer PARTITION BY id "
        "RAISE WHEN temp > -12 FOR 10 MINUTES CLEAR WHEN temp < -15"
    ),
    "quiet ALARM ON freezer PARTITION BY id RAISE WHEN SILENT FOR 15 MINUTES",
    (
        "hourly SELECT avg(temp) AS mean, max(temp) AS peak FROM freezer "
        "WINDOW TUMBLING 1 HOUR GROUP BY id"
    ),
    "jump SELECT id, temp FROM freezer WHERE temp - prev(temp) > 5 PARTITION BY id",
)


@dataclass(frozen=True)
class Watcher:
    """What is asked of the coordinator at first, and then every so many seconds."""

    first: str
    then: str
    seconds: int


CONSOLE = Watcher("/v1/overview?fresh=true", "/v1/overview", 2)
PROMETHEUS = Watcher("/metrics/fleet", "/metrics/fleet", 15)


@dataclass(frozen=True)
class Case:
    """One gateway under a coordinator of its own."""

    is_reporting: bool
    #: A further clause of the stream.
    clause: str = ""
    watcher: Watcher | None = None


CASES = {
    "idle": Case(is_reporting=False),
    "idle-console": Case(is_reporting=False, watcher=CONSOLE),
    "idle-prometheus": Case(is_reporting=False, watcher=PROMETHEUS),
    "store": Case(is_reporting=True),
    "store-console": Case(is_reporting=True, watcher=CONSOLE),
    "roaming": Case(is_reporting=True, clause=" ROAMING"),
}


@dataclass
class Uplink:
    """The one connection that a process has to a port, as the kernel counts it."""

    process: int
    port: int
    #: The connection's own address. Its counts would start again if that changed.
    address: str = ""

    def _listed(self) -> list[str]:
        command = ["ss", "-HOtinp", "state", "established", f"dport = :{self.port}"]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return [line for line in listing.splitlines() if f"pid={self.process}," in line]

    def is_up(self) -> bool:
        """Whether there is just one such connection."""
        return len(self._listed()) == 1

    def total_bytes(self) -> int:
        """Both directions, with each segment's headers. Exits if the process has dialled again."""
        listed = self._listed()
        addresses = [line.split()[2] for line in listed]
        if len(addresses) != 1 or self.address not in ("", addresses[0]):
            sys.exit(f"the connection from {self.address} to port {self.port} did not last")
        self.address = addresses[0]
        counts = {name: int(count) for name, count in re.findall(r"(\w+):(\d+)\b", listed[0])}
        segments = counts["segs_out"] + counts["segs_in"]
        return counts["bytes_sent"] + counts["bytes_received"] + segments * HEADER_BYTES


@dataclass
class Site:
    """A broker for sensors, what carries their readings on, and how many of those were taken."""

    broker: int
    uplink: Uplink
    is_reporting: bool
    taken: Callable[[], int]
    watch: Callable[[int], None] = field(default=lambda _second: None)


def gateway(stack: ExitStack, binary: Path, case: Case) -> Site:
    """A fleet with default settings, which runs the store's rules."""
    fleet = stack.enter_context(live.Fleet(binary))
    broker = stack.enter_context(live.mosquitto(fleet.folder))
    fleet.add("store", live.CLOUD, f"--mqtt=mqtt://127.0.0.1:{broker}")
    fleet.apply(f"{STREAM}{case.clause};" + "".join(f"\nRULE {rule};" for rule in RULES))
    client = fleet.client(live.CLOUD)

    def watch(second: int) -> None:
        if case.watcher and second % case.watcher.seconds == 0:
            path = case.watcher.then if second else case.watcher.first
            if client.request(path)[0] != 200:
                sys.exit(f"the coordinator did not answer {path}")

    def taken() -> int:
        return sum(int(node["accepted"]) for node in fleet.get("/v1/nodes"))

    uplink = Uplink(fleet.nodes["store"].process.pid, fleet.nodes[live.CLOUD].port)
    return Site(broker, uplink, case.is_reporting, taken, watch)


def bridge(stack: ExitStack, *, is_reporting: bool) -> Site:
    """A mosquitto that forwards every reading to another, at QoS 1 and over TLS."""
    folder = stack.enter_context(live.scratch())
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=cloud"
    names = "subjectAltName=IP:127.0.0.1"
    measure.run([*request.split(), "-addext", names, "-keyout", key, "-out", certificate])
    near, far, far_plain = (live.free_port() for _ in range(3))
    # Started by root, mosquitto would otherwise become a user who cannot read the key.
    common = "user root\nallow_anonymous true\nmax_queued_messages 0\n"
    (folder / "far.conf").write_text(
        f"{common}listener {far_plain} 127.0.0.1\n"
        f"listener {far} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}\n"
    )
    (folder / "near.conf").write_text(
        f"{common}listener {near} 127.0.0.1\nconnection cloud\naddress 127.0.0.1:{far}\n"
        f"bridge_cafile {certificate}\ntopic store/# out 1\n"
    )
    stack.enter_context(live.running("mosquitto", "-c", folder / "far.conf"))
    live.wait_for("mosquitto", partial(live.listens, far_plain))
    arrived = (folder / "arrived").open("w")
    subscriber = ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(far_plain), "-t", "store/#"]
    stack.enter_context(live.running(*subscriber, output=stack.enter_context(arrived)))
    process = stack.enter_context(live.running("mosquitto", "-c", folder / "near.conf"))
    uplink = Uplink(process, far)
    live.wait_for("the bridge", uplink.is_up, pause=0.2)
    return Site(near, uplink, is_reporting, lambda: (folder / "arrived").read_text().count("\n"))


def reading(sensor: str, rng: random.Random) -> str:
    """A healthy freezer's."""
    return json.dumps(
        {
            "ts": round(time.time(), 3),
            "id": sensor,
            "temp": round(rng.gauss(-18, 0.5), 1),
            "humidity": round(rng.gauss(40, 2), 1),
            "door": rng.random() < 0.05,
        }
    )


def play(sites: dict[str, Site], settle: int, seconds: int) -> dict[str, int]:
    """Each uplink's bytes in so many seconds. Exits unless every reading was taken."""
    publishers = [mqtt.Publisher(site.broker) for site in sites.values() if site.is_reporting]
    rng, began, each_second = random.Random(1), time.monotonic(), SENSORS // REPORT_SECONDS
    readings = (settle + seconds) * each_second
    before: dict[str, int] = {}
    for number in range(readings):
        second, turn = divmod(number - settle * each_second, each_second)
        if (second, turn) == (0, 0):
            before = {name: site.uplink.total_bytes() for name, site in sites.items()}
        if second >= 0 and turn == 0:
            for site in sites.values():
                site.watch(second)
        sensor = f"freezer-{number % SENSORS:02}"
        payload = reading(sensor, rng)
        for publisher in publishers:
            publisher.queue(payload, f"store/1/{sensor}")
            publisher.flush()
        time.sleep(max(began + (number + 1) / each_second - time.monotonic(), 0))
    counted = {name: site.uplink.total_bytes() - before[name] for name, site in sites.items()}
    for publisher in publishers:
        publisher.close()
    time.sleep(1)
    for name, site in sites.items():
        if (taken := site.taken()) != readings * site.is_reporting:
            sys.exit(f"{name} took {taken} readings of {readings * site.is_reporting}")
    return counted


def main() -> None:
    """Runs all cases and both bridges at once, and prints a table."""
    parser = measure.basic_parser(__doc__, list(CASES))
    parser.add_argument("--seconds", type=int, default=3600, help="counted; default: 3600")
    parser.add_argument("--settle", type=int, default=60, help="before those; default: 60")
    arguments = parser.parse_args()
    if arguments.seconds < 1 or arguments.settle < 0:
        parser.error("--seconds must be 1 or more, and --settle 0 or more")
    binary, names = measure.binary(arguments), arguments.only or list(CASES)
    bridges = {False: "bridge, idle", True: "bridge, reporting"}
    with ExitStack() as stack:
        sites = {name: gateway(stack, binary, CASES[name]) for name in names}
        sites |= {name: bridge(stack, is_reporting=busy) for busy, name in bridges.items()}
        counted = play(sites, arguments.settle, arguments.seconds)

    print_header("case", "bytes", "MB in 30 days", "of the bridge's")
    for name, site in sites.items():
        peer = counted[bridges[site.is_reporting]]
        monthly = counted[name] * MONTH_SECONDS / arguments.seconds / 1e6
        share = f"{counted[name] / peer:.2%}" if peer else ""
        print_row(name, f"{counted[name]:,}", f"{monthly:,.1f}", share)


if __name__ == "__main__":
    main()
