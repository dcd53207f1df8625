"""Gets each command to its server, and keeps one server's failure from costing the commands of another."""

from collections.abc import Sequence
from itertools import repeat
from time import monotonic
from typing import Any

import redis
from redis.exceptions import AskError, ClusterDownError, MovedError

from feedquota_client.breaker import Breaker
from feedquota_client.discovery import Discovery, Routes
from feedquota_client.logs import warn
from feedquota_client.servers import CONNECT_SECONDS, RETRY_SECONDS
from feedquota_client.steps import Address, Answers, Exchange, Request, Steps, Transport, describe, pack, pause

_PING, _ASKING = pack("PING"), pack("ASKING")


class Router:
    """Commands may run twice, so they must be idempotent."""

    def __init__(self, discovery: Discovery, transport: Transport, patience: float | None = None) -> None:
        """A server whose breaker has opened is used again once it answers within `patience`. Without, none opens."""
        self.discovery, self._transport, self._patience = discovery, transport, patience
        self._breakers: dict[Address, Breaker] = {}

    @property
    def breaker_is_open(self) -> bool:
        if self.discovery.routes is None:
            return self.discovery.error is not None
        return any(breaker.cause for breaker in list(self._breakers.values()))

    def run(self, requests: Sequence[Request], deadline: float) -> Steps[list[Any]]:
        """The replies, in order. A command that failed has its RedisError in place of one."""
        routes = self.discovery.routes or (yield from self._first_routes(deadline))
        if routes is None:
            return [self.discovery.error or redis.TimeoutError("no server has answered yet")] * len(requests)
        replies = yield from self.send([(routes.primary_of(key), command) for key, command in requests], deadline)
        for reply in replies:
            if isinstance(reply, Exception):
                return (yield from self._try_again(routes, requests, replies, deadline))
        return replies

    def ping_all(self, deadline: float) -> Steps[None]:
        """Opens a connection to each primary."""
        routes = self.discovery.routes or (yield from self._first_routes(deadline))
        if routes is not None:
            yield from self.send([(primary, _PING) for primary in routes.primaries], deadline)

    def send(self, commands: list[tuple[Address, bytes]], deadline: float) -> Steps[list[Any]]:
        """Each command to the server beside it, in one exchange."""
        by_server: dict[Address, list[bytes]] = {}
        unasked: Answers = {}
        for address, command in commands:
            if address in self._breakers and (cause := self._breakers[address].cause):
                unasked[address] = cause
            else:
                by_server.setdefault(address, []).append(command)

        asked_at = monotonic()
        # Even with nothing to send, pause: callers that are never made to wait would starve the probe.
        answers = yield Exchange(by_server, deadline) if by_server else pause(0)
        for address, answer in answers.items():
            if isinstance(answer, list):
                if address in self._breakers:
                    self._breakers[address].note_answer()
                if len(answer) == len(commands):
                    return answer
            else:
                self._note_failure(address, answer, asked_at)
        return _in_order(commands, answers | unasked)

    def _first_routes(self, deadline: float) -> Steps[Routes | None]:
        """Waits for the first attempt to find them, but not for later ones."""
        discovery = self.discovery
        discovery.refresh_soon()
        yield pause(0)
        while discovery.routes is None and discovery.error is None and monotonic() < deadline:
            yield pause(0.001)
        return discovery.routes

    def _try_again(
        self, routes: Routes, requests: Sequence[Request], replies: list[Any], deadline: float
    ) -> Steps[list[Any]]:
        """Follows a Cluster's redirections, and repeats what was sent down a connection that had died while idle."""
        again: list[tuple[Address, bytes]] = []
        places: dict[int, int] = {}  # from a place in `again` to one in `replies`
        for place, ((key, command), reply) in enumerate(zip(requests, replies, strict=True)):
            address = routes.primary_of(key)
            if isinstance(reply, MovedError):
                self.discovery.refresh_soon()
                address = reply.host or address[0], reply.port
            elif isinstance(reply, AskError):  # the key has just moved, in a resharding that is still under way
                address = reply.host or address[0], reply.port
                again.append((address, _ASKING))
            elif isinstance(reply, ClusterDownError):  # the node may have left the Cluster
                self.discovery.suspect(address)
                self.discovery.refresh_soon()
                continue
            elif not isinstance(reply, redis.ConnectionError) or self._breaker_of(address).cause:
                continue
            places[len(again)] = place
            again.append((address, command))
        if again:
            second_replies = yield from self.send(again, deadline)
            for number, place in places.items():
                replies[place] = second_replies[number]
        return replies

    def _breaker_of(self, address: Address) -> Breaker:
        return self._breakers.setdefault(address, Breaker())

    def _note_failure(self, address: Address, error: redis.RedisError, asked_at: float) -> None:
        self.discovery.suspect(address)
        self.discovery.refresh_soon()
        breaker = self._breaker_of(address)
        if self._patience is not None and breaker.note_failure(error, asked_at):
            warn("Redis at %s is not answering: %s", describe(address), error, about=address)
            if not self._transport.in_background(self._probe(address, self._patience)):
                breaker.close()

    def _probe(self, address: Address, patience: float) -> Steps[None]:
        """Closes the breaker once the server answers in time, or no longer serves any key."""
        discovery = self.discovery
        while not discovery.closed.is_set() and discovery.routes and address in discovery.routes.primaries:
            connected = yield from self._ping(address, max(CONNECT_SECONDS, patience))
            if connected and (yield from self._ping(address, patience)):
                break
            if not connected:
                self._transport.drop(address)
            discovery.refresh_soon()
            yield pause(RETRY_SECONDS)
        self._breakers[address].close()

    @staticmethod
    def _ping(address: Address, seconds: float) -> Steps[bool]:
        answers = yield Exchange({address: [_PING]}, monotonic() + seconds)
        return isinstance(answers[address], list)


def _in_order(commands: list[tuple[Address, bytes]], answers: Answers) -> list[Any]:
    replies = {address: iter(one) if isinstance(one, list) else repeat(one) for address, one in answers.items()}
    return [next(replies[address]) for address, _ in commands]
