"""How logic that does no I/O talks to Redis.

It is written as a generator, which yields each exchange that it needs and is sent the replies. A transport carries the
exchanges out, by blocking or with asyncio, so the same logic runs under both.
"""

from collections.abc import Generator
from time import monotonic
from typing import Any, NamedTuple, Protocol, TypeVar

import redis

Address = tuple[str, int]  # a Unix socket has its path, and port 0
Request = tuple[bytes, bytes]  # the key that decides the server, and one packed command
Answers = dict[Address, list[Any] | redis.RedisError]  # each server's replies, or why it gave none

Result = TypeVar("Result")


class Exchange(NamedTuple):
    """Commands for several servers at once. Without any, it is a pause until the deadline."""

    commands: dict[Address, list[bytes]]
    deadline: float  # on the monotonic clock


Steps = Generator[Exchange, Answers, Result]


class Transport(Protocol):
    def in_background(self, steps: Steps[None]) -> bool:
        """Whether they could be started."""

    def drop(self, address: Address) -> None:
        """Give up the open connections to a server. Later exchanges make new ones."""


def pause(seconds: float) -> Exchange:
    return Exchange({}, monotonic() + seconds)


def pack(*words: bytes | str | int) -> bytes:
    encoded = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n%b" % (len(encoded), b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in encoded]))


def request(command: str, key: bytes, *arguments: bytes | str | int) -> Request:
    return key, pack(command, key, *arguments)


def describe(address: Address) -> str:
    host, port = address
    return f"{host}:{port}" if port else host


def is_wrong_type(reply: object) -> bool:
    return isinstance(reply, Exception) and str(reply).startswith("WRONGTYPE")
