"""Finds the server that holds a key, behind a single Redis, a Sentinel group or a Cluster."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.crc import key_slot
from redis.retry import Retry

Address = tuple[str, int]

_URL_FORMS = "redis://HOST:PORT/DB, rediss://..., unix://PATH or redis+sentinel://HOST:PORT,HOST:PORT/SERVICE/DB"


@dataclass(frozen=True)
class Routes:
    """Each primary, by the last hash slot of each range that it serves."""

    last_slots: list[int]
    primaries: list[Address]

    def primary_of(self, key: bytes) -> Address:
        if len(self.primaries) == 1:
            return self.primaries[0]
        return self.primaries[min(bisect_left(self.last_slots, key_slot(key)), len(self.primaries) - 1)]


class Servers:
    def __init__(self, url: str, timeout: float) -> None:
        """Raises ValueError, which never repeats the URL, for one that is malformed."""
        try:
            self._parse(url)
            # redis-py's defaults change between releases, and its retries would multiply a caller's wait.
            self._options |= {"socket_timeout": timeout, "socket_connect_timeout": timeout, "protocol": 2}
            self._options |= {"retry": Retry(NoBackoff(), 0), "driver_info": None, "decode_responses": False}
            self._connection(self._seeds[0], self._options)
        except (ValueError, TypeError, redis.RedisError):
            raise ValueError(
                f"not a Redis URL. Write {_URL_FORMS}, with any special characters in a password percent-encoded"
            ) from None

    def _parse(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        scheme, _, mode = scheme.partition("+")
        authority = rest.partition("/")[0].partition("?")[0]
        login, at, hosts = authority.rpartition("@")
        parts = urlsplit("//host" + rest.removeprefix(authority))
        path, query = parts.path, dict(parse_qsl(parts.query))
        self._service = None
        if mode == "sentinel":
            service, _, db = path.removeprefix("/").partition("/")
            self._service, path = unquote(service), f"/{db}"
        # A stray @ or # means that a password was cut short, and that its start would pass for a host.
        if mode not in ("", "sentinel", "cluster") or self._service == "" or "@" in path or "#" in url:
            raise ValueError
        if scheme != "unix" and not (path.strip("/") or "0").isdigit():
            raise ValueError
        self._sentinel_login = {key: query.pop(f"sentinel_{key}", None) for key in ("username", "password")}
        self._options: dict[str, Any] = parse_url(f"{scheme}://{login}{at}{path}?{urlencode(query)}")
        if scheme == "unix":
            self._seeds = [(self._options.pop("path"), 0)]
        else:
            seeds = [urlsplit(f"//{host}") for host in hosts.split(",")]
            if not all(seed.hostname for seed in seeds):
                raise ValueError
            self._seeds = [(seed.hostname, seed.port or (26379 if self._service else 6379)) for seed in seeds]

    def __str__(self) -> str:
        """Safe to show: it has no password."""
        return ",".join(map(describe, self._seeds))

    def connect(self, address: Address) -> redis.Connection:
        connection = self._connection(address, self._options)
        connection.connect()
        return connection

    def discover(self, known: Routes | None) -> Routes:
        """Ask the URL's servers, and on a Cluster also the `known` ones, until one answers."""
        others = known.primaries if known and len(known.primaries) > 1 else []
        *first, last = dict.fromkeys([*self._seeds, *others])
        for seed in first:
            try:
                routes = self._ask(seed)
            except redis.RedisError:
                # A dead server is asked last from now on.
                self._seeds = [*(other for other in self._seeds if other != seed), seed]
            else:
                return routes
        return self._ask(last)

    def _ask(self, seed: Address) -> Routes:
        if self._service:
            options = self._options | self._sentinel_login | {"db": 0}
            primary = self._call(seed, options, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
            if primary is None:
                raise redis.ConnectionError(f'the Sentinel knows no service "{self._service}"')
            return Routes([0], [(primary[0].decode(), int(primary[1]))])
        try:
            ranges = sorted(self._call(seed, self._options, "CLUSTER", "SLOTS"))
        except redis.ResponseError:
            ranges = []  # not a Cluster
        primaries = [((host or b"").decode() or seed[0], port) for _, _, (host, port, *_), *_ in ranges]
        return Routes([last for _, last, *_ in ranges], primaries or [seed])

    def _call(self, address: Address, options: dict[str, Any], *command: str) -> Any:
        connection = self._connection(address, options)
        try:
            connection.send_command(*command)
            return connection.read_response()
        finally:
            connection.disconnect()

    @staticmethod
    def _connection(address: Address, options: dict[str, Any]) -> redis.Connection:
        options = dict(options)
        kind = options.pop("connection_class", redis.Connection)
        host, port = address
        return kind(host=host, port=port, **options) if port else kind(path=host, **options)


def describe(address: Address) -> str:
    host, port = address
    return f"{host}:{port}" if port else host
