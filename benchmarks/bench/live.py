"""Fleets of real processes on loopback, with TLS and tokens."""

import json
import re
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any, TextIO

from . import CACHE, measure

CLOUD = "cloud"
PATIENCE_SECONDS = 120


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def listens(port: int) -> bool:
    """Raises `OSError` unless that loopback port takes a connection."""
    with socket.create_connection(("127.0.0.1", port)):
        return True


def wait_for(what: str, holds: Callable[[], object], pause: float = 0.01) -> None:
    """Asks until it holds. A server that does not answer is asked again."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError):
            if holds():
                return
        time.sleep(pause)
    sys.exit(f"still waiting for {what}")


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that is not in /tmp, which may be memory, where a sync costs nothing."""
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        yield Path(folder)


@contextmanager
def running(*command: str | Path, output: TextIO | None = None) -> Iterator[int]:
    """Keeps a program running, and gives its process id."""
    with subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


@contextmanager
def mosquitto(folder: Path) -> Iterator[int]:
    """Runs a broker that drops nothing, and gives its port."""
    port, settings = free_port(), folder / "mosquitto.conf"
    settings.write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\n"
        "max_queued_messages 0\nset_tcp_nodelay true\n"
    )

    with running("mosquitto", "-c", settings):
        wait_for("mosquitto", lambda: listens(port))
        yield port


class Client:
    """One connection to a node, made again when it breaks."""

    def __init__(self, port: int, cloud: Path) -> None:
        trust = ssl.create_default_context(cafile=cloud / "trust" / "authority.pem")
        self.connection = HTTPSConnection("127.0.0.1", port, context=trust, timeout=90)
        self.headers = {"Authorization": f"Bearer {(cloud / 'admin.token').read_text().strip()}"}

    def request(self, path: str, body: bytes | None = None, key: str = "") -> tuple[int, bytes]:
        """A GET, or with a body a POST. The status is 0 if there was no answer."""
        headers = self.headers | ({"Idempotency-Key": key} if key else {})
        try:
            self.connection.request("GET" if body is None else "POST", path, body, headers)
            answer = self.connection.getresponse()
            return answer.status, answer.read()
        except (OSError, HTTPException):
            self.connection.close()
            return 0, b""

    def results(self, after: int) -> list[dict[str, Any]]:
        """Those beyond that cursor. Waits a second for one."""
        status, lines = self.request(f"/v1/results?after={after}&limit=10000&wait=1")
        if status != 200:
            time.sleep(0.1)
            return []
        return list(json.loads(b"[" + b",".join(lines.splitlines()) + b"]"))


class Node:
    """A process that can be killed, and started again on the same folder and port."""

    def __init__(self, data: Path, *command: str | Path) -> None:
        self.data, self.port = data, free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.command = [*command, f"--data={data}", f"--listen=127.0.0.1:{self.port}"]
        self.start()

    def start(self) -> None:
        """Its log goes beside its folder."""
        with self.data.with_suffix(".log").open("a") as log:
            self.process = subprocess.Popen(self.command, stderr=log)

    def kill(self) -> None:
        """With SIGKILL. Exits if it had already ended by itself."""
        if self.process.poll() is not None:
            sys.exit(
                f"{self.data.name} ended:\n{self.data.with_suffix('.log').read_text()[-2000:]}"
            )
        self.process.kill()
        self.process.wait()

    def resident_bytes(self) -> int:
        """The peak since it started; 0 while it is dead."""
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024
        return 0

    def disk_bytes(self) -> int:
        """All files of its folder."""
        total = 0
        for path in self.data.rglob("*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size * path.is_file()
        return total


class Fleet(ExitStack):
    """A coordinator, and the nodes that are added to it."""

    def __init__(self, binary: Path, *flags: str) -> None:
        super().__init__()
        self.binary, self.folder = binary, self.enter_context(scratch())
        self.nodes: dict[str, Node] = {}
        self._start(CLOUD, "coordinator", *flags)
        wait_for("the coordinator", lambda: self.client(CLOUD).request("/readyz")[0] == 200)

    def _start(self, name: str, *arguments: str) -> None:
        self.nodes[name] = Node(self.folder / name, self.binary, *arguments)
        self.callback(self.nodes[name].kill)

    def add(self, name: str, parent: str, *flags: str) -> None:
        """Enrols a node, and waits until it is up."""
        token = self.folder / f"{name}.token"
        self.command("token", f"--output={token}")
        identity = f"--name={name}", f"--parent={self.nodes[parent].url}", f"--token-file={token}"
        self._start(name, "node", *identity, *flags)
        wait_for(name, lambda: any(it["name"] == name for it in self.get("/v1/nodes")))

    def apply(self, rules: str) -> None:
        """Returns once every node follows them."""
        (file := self.folder / "rules.cep").write_text(rules, encoding="utf-8")
        self.command("apply", str(file))
        wait_for(
            "every node",
            lambda: sum(it["ready"] for it in self.get("/v1/nodes")) == len(self.nodes),
        )

    def command(self, *arguments: str) -> None:
        """Runs one of `fogcep`'s, as the admin."""
        cloud = self.nodes[CLOUD]
        access = f"--coordinator={cloud.url}", f"--token-file={cloud.data / 'admin.token'}"
        measure.run([self.binary, *arguments, *access])

    def client(self, name: str) -> Client:
        """A new connection to that node."""
        return Client(self.nodes[name].port, self.nodes[CLOUD].data)

    def get(self, path: str) -> list[dict[str, Any]]:
        """One of the coordinator's lists; empty if it does not answer."""
        status, body = self.client(CLOUD).request(path)
        return list(json.loads(body)) if status == 200 else []

    def add_tiers(self, gateway_flags: list[list[str]]) -> list[str]:
        """Two relays, and under them a gateway for each set of flags. Gives the gateways' names."""
        relays = ["relay-0", "relay-1"]
        for relay in relays:
            self.add(relay, CLOUD)
        gateways = [f"gateway-{number}" for number in range(len(gateway_flags))]
        for number, flags in enumerate(gateway_flags):
            backup = f"--backup={self.nodes[relays[1 - number % 2]].url}"
            self.add(gateways[number], relays[number % 2], backup, *flags)
        return gateways
