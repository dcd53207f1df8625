"""The publisher's side of a Redis deployment: patient commands, whose failures become messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any

import redis
from redis.exceptions import NoPermissionError, OutOfMemoryError

from pipeline.config.redis import RedisSettings
from pipeline.errors import FeedquotaError, InputError
from pipeline.store.client import Client, Request, pack
from pipeline.store.keys import Keys
from pipeline.store.servers import Address, describe


class Session:
    def __init__(self, url: str, settings: RedisSettings) -> None:
        self.url, self.settings, self.keys = url, settings, Keys(settings.namespace)
        self._timeout = settings.timeout.total_seconds()
        self._client = Client(url, self._timeout)

    def __reduce__(self) -> tuple[type["Session"], tuple[str, RedisSettings]]:
        """An executor opens connections of its own."""
        return Session, (self.url, self.settings)

    def close(self) -> None:
        self._client.close()

    def run(self, requests: Sequence[Request]) -> list[Any]:
        with self._plain_errors():
            return self._client.run(requests, monotonic() + self._timeout)

    def script(self, source: str, keys: Sequence[bytes], *arguments: bytes | str | int) -> Any:
        # EVAL, since a restart or a failover forgets scripts that were loaded.
        return self.run([(keys[0], pack("EVAL", source, len(keys), *keys, *arguments))])[0]

    def shards(self) -> dict[Address, dict[str, str]]:
        """Each primary's INFO."""
        with self._plain_errors():
            primaries = dict.fromkeys(self._client.routes(monotonic() + self._timeout).primaries)
            reports = {primary: self._run_on(primary, pack("INFO")).decode().splitlines() for primary in primaries}
        return {
            primary: dict(line.split(":", 1) for line in lines if ":" in line) for primary, lines in reports.items()
        }

    def wait_for_replicas(self) -> None:
        """Until replicas have this session's writes. WAIT speaks for one connection, and we keep one a shard."""
        for primary, info in self.shards().items():
            wanted = self.settings.replicas
            if wanted is None:
                wanted = sum("state=online" in value for name, value in info.items() if name.startswith("slave"))
            with self._plain_errors():
                reached = wanted and self._run_on(primary, pack("WAIT", wanted, int(self._timeout * 900) + 1))
            if reached < wanted:
                raise FeedquotaError(
                    f"Only {reached} of {wanted} replicas of {describe(primary)} confirmed the writes. "
                    "Rerun once they have caught up, or lower redis.replicas."
                )

    def _run_on(self, primary: Address, command: bytes) -> Any:
        [reply] = self._client.run_on(primary, [command], monotonic() + self._timeout)
        if isinstance(reply, Exception):
            raise reply
        return reply

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        name = f"Redis at {self._client.servers}"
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
