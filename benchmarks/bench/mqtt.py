"""Just enough MQTT 5 to keep a broker busy. Messages have one size, so none needs parsing."""

import random
import socket
import struct
import threading

TOPICS = "plant/+/air"
#: What a gateway asks for too.
RECEIVE_MAXIMUM = 1024
PUBACK = b"\x40\x02\0\0"


def _text(text: str) -> bytes:
    return struct.pack(">H", len(text)) + text.encode()


def _packet(kind: int, body: bytes) -> bytes:
    assert len(body) < 128, "its length takes one byte"
    return bytes([kind, len(body)]) + body


def _publication(number: int, topic: str, payload: str) -> bytes:
    head = _text(topic) + struct.pack(">HB", number % 65_535 + 1, 0)
    return _packet(0x32, head + payload.encode())


def _message(number: int, rng: random.Random) -> bytes:
    sensor, ppm, degrees = rng.randrange(1000), rng.randrange(1000, 2000), rng.uniform(10, 30)
    payload = f'{{"room":"room-{sensor:03}","ppm":{ppm},"degrees":{degrees:.2f},"ok":true}}'
    return _publication(number, f"plant/{sensor:03}/air", payload)


MESSAGE_BYTES = len(_message(0, random.Random(0)))


def messages(count: int) -> bytes:
    """Seeded readings at QoS 1, as they go over the wire."""
    rng = random.Random(1)
    return b"".join(_message(number, rng) for number in range(count))


def _connect(port: int, client: str, *, persistent: bool) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    terms = struct.pack(">BIBH", 0x11, 600 * persistent, 0x21, RECEIVE_MAXIMUM)
    head = _text("MQTT") + bytes([5, 0 if persistent else 2, 0, 60, len(terms)]) + terms
    connection.sendall(_packet(0x10, head + _text(client)))
    _skip_packet(connection)
    return connection


def _skip_packet(connection: socket.socket) -> None:
    connection.recv(connection.recv(2)[1])


def _receive(connection: socket.socket) -> bytes:
    if data := connection.recv(1 << 18):
        return data
    raise ConnectionError("the broker hung up")


def publish(port: int, wire: bytes) -> None:
    """Sends them all at once, and returns when the broker has acknowledged them."""
    with _connect(port, "publisher", persistent=False) as connection:
        threading.Thread(target=connection.sendall, args=[wire], daemon=True).start()
        left = len(wire) // MESSAGE_BYTES * len(PUBACK)
        while left > 0:
            left -= len(_receive(connection))


class Publisher:
    """Sends at QoS 1 without waiting for the acknowledgements."""

    def __init__(self, port: int) -> None:
        self.connection = _connect(port, "publisher", persistent=False)
        self.queued, self.count, self.owed_bytes = bytearray(), 0, 0

    def queue(self, payload: str, topic: str = "") -> None:
        """It goes with the next `flush`, by default to one of `TOPICS`."""
        topic = topic or f"plant/{self.count % 1000:03}/air"
        self.queued += _publication(self.count, topic, payload)
        self.count += 1
        self.owed_bytes += len(PUBACK)

    def flush(self) -> None:
        """Sends all that is queued."""
        self.connection.sendall(self.queued)
        self.queued.clear()
        if self.owed_bytes > 4096:
            self.owed_bytes -= len(_receive(self.connection))

    def close(self) -> None:
        """Returns when the broker has acknowledged all."""
        while self.owed_bytes > 0:
            self.owed_bytes -= len(_receive(self.connection))
        self.connection.close()


def subscribe(port: int, client: str) -> None:
    """Leaves a session at the broker, which then holds messages for that client."""
    with _connect(port, client, persistent=True) as connection:
        connection.sendall(_packet(0x82, b"\0\1\0" + _text(TOPICS) + b"\1"))
        _skip_packet(connection)


def forget(port: int, client: str) -> None:
    """Ends that client's session."""
    _connect(port, client, persistent=False).close()


def discard(port: int, client: str, count: int) -> None:
    """Acknowledges that many messages of a session, a whole read at a time, and keeps none."""
    packet_id = 2 + len(_text("plant/000/air"))
    with _connect(port, client, persistent=True) as connection:
        unread = b""
        while count > 0:
            unread += _receive(connection)
            whole = len(unread) // MESSAGE_BYTES
            read, unread = unread[: whole * MESSAGE_BYTES], unread[whole * MESSAGE_BYTES :]
            assert read[::MESSAGE_BYTES] == b"\x32" * whole, "each is a new message at QoS 1"
            acknowledgements = bytearray(PUBACK * whole)
            acknowledgements[2::4] = read[packet_id::MESSAGE_BYTES]
            acknowledgements[3::4] = read[packet_id + 1 :: MESSAGE_BYTES]
            connection.sendall(acknowledgements)
            count -= whole
