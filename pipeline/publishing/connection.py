"""The publisher's side of a Redis deployment: patient commands, whose failures become messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any

import redis
from redis.exceptions import MovedError, NoPermissionError, OutOfMemoryError, ReadOnlyError

from feedquota_client.blocking import BlockingTransport
from feedquota_client.discovery import Discovery, Routes
from feedquota_client.keys import Keys
from feedquota_client.router import Router
from feedquota_client.servers import Servers
from feedquota_client.steps import Address, Request, Steps, describe, is_wrong_type, pack
from pipeline.config.redis import RedisSettings
from pipeline.errors import FeedquotaError, InputError

_SEED_SECONDS = 2.0  # for one of several servers that could each say where the primary is

Info = dict[str, str]


class ReplicasBehind(FeedquotaError):
    """The primary has the writes, but a failover could lose them."""


def parse_info(reply: bytes) -> Info:
    return dict(line.split(":", 1) for line in reply.decode(errors="replace").splitlines() if ":" in line)


class Connection:
    def __init__(self, url: str, settings: RedisSettings) -> None:
        self._url, self.settings = url, settings
        self.keys = Keys(settings.namespace)
        self._timeout = settings.timeout.total_seconds()
        servers = Servers(url, self._timeout)
        self.short_timeout_servers = Servers(url, min(self._timeout, _SEED_SECONDS))
        self._discovery = Discovery(self.short_timeout_servers if len(servers.seeds) > 1 else servers)
        self._transport = BlockingTransport(servers, connections=1)
        self._router = Router(self._discovery, self._transport)

    def __reduce__(self) -> tuple[type["Connection"], tuple[str, RedisSettings]]:
        """An executor opens connections of its own."""
        return Connection, (self._url, self.settings)

    def close(self) -> None:
        self._discovery.closed.set()
        self._transport.close()

    def run(self, requests: Sequence[Request], *, any_type: bool = False) -> list[Any]:
        """Get the replies. A request whose reply is lost runs again, which must not change what it replies.

        With `any_type`, a key that somebody has given another type replies None.
        """
        with self._plain_errors():
            self._routes()
            try:
                return self._replies(self._router.run(requests, monotonic() + self._timeout), any_type)
            except (redis.ConnectionError, MovedError, ReadOnlyError):
                self._discovery.refresh()  # another server may have taken over
                return self._replies(self._router.run(requests, monotonic() + self._timeout), any_type)

    def script(self, source: str, keys: Sequence[bytes], *arguments: bytes | str | int) -> Any:
        # EVAL, since a restart or a failover forgets scripts that were loaded.
        return self.run([(keys[0], pack("EVAL", source, len(keys), *keys, *arguments))])[0]

    def now(self) -> int:
        """Redis's clock, in epoch microseconds. Every host sees it, so it is the one that orders what they do."""
        [(seconds, microseconds)] = self.run([(self.keys.control("pointer"), pack("TIME"))])
        return int(seconds) * 1_000_000 + int(microseconds)

    def primaries(self, *, ask_again: bool = False) -> list[Address]:
        with self._plain_errors():
            return list(dict.fromkeys((self._discovery.refresh() if ask_again else self._routes()).primaries))

    def shards(self) -> dict[Address, Info]:
        """Each primary's INFO."""
        with self._plain_errors():
            try:
                return self._info_of(self.primaries())
            except redis.ConnectionError:
                return self._info_of(self.primaries(ask_again=True))

    def wait_for_replicas(self) -> None:
        """Wait until replicas have our writes. WAIT speaks for one connection, and we keep one a shard."""
        for primary, info in self.shards().items():
            wanted = self.settings.replicas
            if wanted is None:
                wanted = sum("state=online" in value for name, value in info.items() if name.startswith("slave"))
            if not wanted:
                continue
            with self._plain_errors():
                reached = self._run_on(primary, pack("WAIT", wanted, int(self._timeout * 900) + 1))
            if reached < wanted:
                raise ReplicasBehind(
                    f"Only {reached} of {wanted} replicas of {describe(primary)} confirmed the writes. "
                    "Rerun once they have caught up, or set redis.replicas to fewer."
                )

    def _info_of(self, primaries: list[Address]) -> dict[Address, Info]:
        return {primary: parse_info(self._run_on(primary, pack("INFO"))) for primary in primaries}

    def _routes(self) -> Routes:
        return self._discovery.routes or self._discovery.refresh()

    def _run_on(self, primary: Address, command: bytes) -> Any:
        return self._replies(self._router.send([(primary, command)], monotonic() + self._timeout))[0]

    def _replies(self, steps: Steps[list[Any]], any_type: bool = False) -> list[Any]:
        replies = self._transport.run(steps)
        if any_type:
            replies = [None if is_wrong_type(reply) else reply for reply in replies]
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        name = f"Redis at {self._discovery.servers}"
        try:
            yield
        except redis.AuthenticationError:
            raise InputError(f"{name} refused the login. Check the user and password in redis.url.") from None
        except NoPermissionError as error:
            raise InputError(f"{name} refused a command: {error}. Widen the user's ACL.") from None
        except OutOfMemoryError:
            raise FeedquotaError(f"{name} is out of memory. Free some or raise maxmemory, then rerun.") from None
        except (redis.ConnectionError, redis.TimeoutError) as error:
            cause = str(error).rstrip(".")
            raise FeedquotaError(f"Cannot reach {name}: {cause}. Check redis.url and the server, then rerun.") from None
        except redis.RedisError as error:
            raise FeedquotaError(f"{name} answered: {str(error).rstrip('.')}. Rerun once it is healthy.") from None
