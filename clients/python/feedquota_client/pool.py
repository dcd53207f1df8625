"""One server's blocking connections. Unlike redis-py's pools, it never connects in the thread that asks."""

import threading
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic

import redis

from feedquota_client.connections import Connection
from feedquota_client.discovery import RETRY_SECONDS
from feedquota_client.servers import Servers, as_redis_error
from feedquota_client.steps import Address


class Pool:
    def __init__(self, servers: Servers, address: Address, limit: int) -> None:
        self._servers, self._address, self._limit = servers, address, limit
        self._lock = threading.Lock()
        self._idle: list[Connection] = []
        self._waiting: deque[Future[Connection]] = deque()
        self._size = 0  # idle or lent
        self._connecting = self._closed = False
        self._may_grow_at = 0.0

    def take(self, deadline: float) -> Connection:
        """An idle connection, or else the next that is given back or made. Callers are served in turn."""
        with self._lock:
            if self._idle:
                return self._idle.pop()
            turn: Future[Connection] = Future()
            self._waiting.append(turn)
            self._grow()
        try:
            with suppress(TimeoutError):
                turn.exception(deadline - monotonic())
        finally:
            with self._lock:
                if not turn.done():
                    self._waiting.remove(turn)
                    turn.set_exception(redis.TimeoutError("no connection within the deadline"))
        return turn.result()

    def give_back(self, connection: Connection) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set_result(connection)
            else:
                self._idle.append(connection)
        if self._closed:
            self.drop_idle()

    def replace(self, connection: Connection) -> None:
        """For a connection that failed, or that still owes replies."""
        connection.disconnect()
        with self._lock:
            self._size -= 1
            self._grow()

    def drop_idle(self) -> None:
        with self._lock:
            dropped, self._idle = self._idle, []
            self._size -= len(dropped)
        for connection in dropped:
            connection.disconnect()

    def close(self) -> None:
        self._closed = True
        self.drop_idle()

    def _grow(self) -> None:
        """One connection at a time, so that a crowd of callers does not storm a server that is already slow."""
        may_grow = self._size == 0 or (self._size < self._limit and monotonic() >= self._may_grow_at)
        if may_grow and not self._connecting:
            threading.Thread(target=self._connect, name="feedquota-connect", daemon=True).start()
            self._connecting = True

    def _connect(self) -> None:
        try:
            connection = self._servers.connection(self._address)
            # A server that is at its limit of clients accepts the connection, and only then refuses it.
            connection.send_command("PING", check_health=False)
            connection.read_reply()
        except Exception as error:
            self._note_refusal(as_redis_error(error))
            return
        with self._lock:
            self._size += 1
        self.give_back(connection)
        with self._lock:
            self._connecting = False
            if self._waiting:
                self._grow()

    def _note_refusal(self, error: redis.RedisError) -> None:
        """While some connections still work, callers go on waiting for those."""
        with self._lock:
            self._connecting, self._may_grow_at = False, monotonic() + RETRY_SECONDS
            while self._size == 0 and self._waiting:
                self._waiting.popleft().set_exception(error)
