"""Pipelines of commands that end by a deadline, whatever Redis or the network does.

redis-py's own clients bound each socket call but not their sum, and cannot bound a DNS lookup at all. Here every
connection is opened in the background, so a caller waits for it no longer than they wish to.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from time import monotonic
from typing import Any

import redis
from redis.exceptions import AskError, MovedError, ReadOnlyError

from pipeline.store.servers import Address, Routes, Servers

Request = tuple[bytes, bytes]  # the key that decides the server, and one packed command


def pack(*words: bytes | str | int) -> bytes:
    encoded = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n%b" % (len(encoded), b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in encoded]))


def request(command: str, key: bytes, *arguments: bytes | str | int) -> Request:
    return key, pack(command, key, *arguments)


class Client:
    """Safe to share between threads and across a fork. Commands may run twice, so they must be idempotent."""

    def __init__(self, url: str, connect_timeout: float) -> None:
        self.servers = Servers(url, connect_timeout)
        self._routes: Routes | None = None
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._process = os.getpid()
        self._routes_are_current = False
        self._idle: dict[Address, list[redis.Connection]] = defaultdict(list)
        self._running: dict[Address | None, Future[None]] = {}
        self._lock = threading.Lock()

    def run(self, requests: Sequence[Request], deadline: float) -> list[Any]:
        """The replies, in order. `deadline` is on the monotonic clock. Raises only RedisError."""
        if self._process != os.getpid():
            self._start_afresh()
        try:
            return self._route(requests, deadline)
        except (redis.ConnectionError, MovedError, ReadOnlyError):
            # An idle connection had died, or another server has taken over.
            return self._route(requests, deadline)

    def routes(self, deadline: float) -> Routes:
        while self._routes is None or not self._routes_are_current:
            self._in_background(None, self._discover, deadline)
        return self._routes

    def run_on(self, address: Address, commands: Sequence[bytes], deadline: float) -> list[Any]:
        """Send `commands` down one connection. Replies that are errors are returned, not raised."""
        try:
            connection = self._take(address, deadline)
            connection.send_packed_command([b"".join(commands)], check_health=False)
            replies = [self._read(connection, deadline) for _ in commands]
        except redis.RedisError:
            self._routes_are_current = False
            self._drop(address)
            raise
        self._idle[address].append(connection)
        return replies

    def close(self) -> None:
        for address in list(self._idle):
            self._drop(address)

    def _route(self, requests: Sequence[Request], deadline: float) -> list[Any]:
        routes = self.routes(deadline)
        places = defaultdict(list)
        for place, (key, _) in enumerate(requests):
            places[routes.primary_of(key)].append(place)
        replies: list[Any] = [None] * len(requests)
        for address, chosen in places.items():
            for place, reply in zip(
                chosen, self.run_on(address, [requests[p][1] for p in chosen], deadline), strict=True
            ):
                replies[place] = (
                    self._settle(reply, requests[place], deadline) if isinstance(reply, Exception) else reply
                )
        return replies

    def _settle(self, error: Exception, asked: Request, deadline: float) -> Any:
        if isinstance(error, MovedError | ReadOnlyError):
            self._routes_are_current = False
        elif isinstance(error, AskError):  # the key has just moved, in a resharding that is still under way
            _, reply = self.run_on((error.host, error.port), [pack("ASKING"), asked[1]], deadline)
            if not isinstance(reply, Exception):
                return reply
        raise error

    @staticmethod
    def _read(connection: redis.Connection, deadline: float) -> Any:
        try:
            return connection.read_response(timeout=max(deadline - monotonic(), 1e-4))
        except redis.ResponseError as error:
            return error

    def _take(self, address: Address, deadline: float) -> redis.Connection:
        while True:
            try:
                return self._idle[address].pop()
            except IndexError:
                self._in_background(
                    address, lambda: self._idle[address].append(self.servers.connect(address)), deadline
                )

    def _drop(self, address: Address) -> None:
        for connection in self._idle.pop(address, []):
            connection.disconnect()

    def _discover(self) -> None:
        self._routes = self.servers.discover(self._routes)
        self._routes_are_current = True

    def _in_background(self, name: Address | None, work: Callable[[], None], deadline: float) -> None:
        """Wait for `work` until the deadline. Callers share the one run of each name, which outlives their wait."""

        def finish(result: Future[None]) -> None:
            try:
                work()
                result.set_result(None)
            except Exception as error:
                result.set_exception(error if isinstance(error, redis.RedisError) else redis.ConnectionError(error))

        with self._lock:
            result = self._running.get(name)
            if result is None or result.done():
                result = self._running[name] = Future()
                threading.Thread(target=finish, args=[result], name="feedquota-connect", daemon=True).start()
        try:
            result.result(deadline - monotonic())
        except TimeoutError:
            raise redis.TimeoutError("no connection within the deadline") from None
