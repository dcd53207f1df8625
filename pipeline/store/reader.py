"""What the mixing service uses."""

import logging
from collections.abc import Iterable, Mapping
from time import monotonic

import redis

from pipeline.quota.rounding import LARGEST_COUNT
from pipeline.store import keys
from pipeline.store.client import Client, pack, request
from pipeline.store.quota import Quota, Version

_log = logging.getLogger(__name__)

_CONNECT_SECONDS = 1.0
_WAITING_SHARE = 0.8  # of the deadline; the rest is for waking up and building the fallback


class QuotaReader:
    """Looks up quotas, and never raises because of Redis. Make one for each process; threads can share it."""

    def __init__(self, client: Client, namespace: str, deadline: float, default: Mapping[str, float] | None) -> None:
        self._client, self._keys, self._patience = client, keys.Keys(namespace), deadline * _WAITING_SHARE
        self._version: Version | None = None
        self._reload_at = 0.0
        self._failing = False
        self._default = None if default is None else Version.of_default(default)

    @classmethod
    def from_url(
        cls,
        url: str,
        *,
        namespace: str = keys.DEFAULT_NAMESPACE,
        deadline: float = 0.05,
        default: Mapping[str, float] | None = None,
    ) -> "QuotaReader":
        """`deadline` is the most seconds that a lookup takes. `default` shares serve until Redis has been seen.

        Waits up to a second for Redis, so that the first lookup need not connect.
        """
        reader = cls(Client(url, _CONNECT_SECONDS), namespace, deadline, default)
        try:
            until = monotonic() + _CONNECT_SECONDS
            reader._reload(until)
            for primary in set(reader._client.routes(until).primaries):
                reader._client.run_on(primary, [pack("PING")], until)
        except redis.RedisError as error:
            reader._note_failure(error)
        return reader

    def get(
        self,
        user_id: str,
        count: int | None = None,
        *,
        request_id: str | None = None,
        available: Mapping[str, int] | None = None,
    ) -> Quota:
        """The user's quota for a page of `count`, by default the published page size.

        `request_id` seeds sampled rounding, where that is configured. `available` limits the slots in short supply.
        """
        [quota] = self.get_many([user_id], count, request_id=request_id)
        return quota.within(available) if available else quota

    def get_many(
        self, user_ids: Iterable[str], count: int | None = None, *, request_id: str | None = None
    ) -> list[Quota]:
        """Quotas in the order of `user_ids`, all from one version and within one deadline."""
        if count is not None and not 0 <= count <= LARGEST_COUNT:
            raise ValueError(f"count must be from 0 to {LARGEST_COUNT:,}, not {count}")
        users = list(map(str, user_ids))
        version, found = self._look_up(users)
        if version is not None:
            return [version.quota(user, *one, count, request_id) for user, one in zip(users, found, strict=True)]
        return [
            Quota(user, {}, {}, "unavailable", why, True, None, None, None)
            for user, (_, why) in zip(users, found, strict=True)
        ]

    def close(self) -> None:
        self._client.close()

    def _look_up(self, users: list[str]) -> tuple[Version | None, list[tuple[bytes | None, str]]]:
        """The version, and for each user their value and the reason to give if there is none."""
        now = monotonic()
        deadline = now + self._patience
        try:
            version = self._reload(deadline) if now >= self._reload_at else self._version
            if version is None:
                return self._default, [(None, "not_published")] * len(users)
            replies = self._fetch(version, users, deadline)
            if any(marker is None for _, marker in replies):
                version = self._reload(deadline) or version
                replies = self._fetch(version, users, deadline)
        except redis.RedisError as error:
            self._note_failure(error)
            return self._version or self._default, [(None, "redis_unavailable")] * len(users)
        self._failing = False
        return version, [
            (value if user else None, "unknown_user") if marker is not None else (None, "missing_bucket")
            for user, (value, marker) in zip(users, replies, strict=True)
        ]

    def _fetch(self, version: Version, users: list[str], deadline: float) -> list[list[bytes | None]]:
        requests = []
        for user in users:
            field = user.encode(errors="surrogatepass")
            key = b"%b%d" % (version.prefix, keys.bucket_of(field, version.buckets))
            requests.append((key, pack(b"HMGET", key, field, keys.MARKER)))
        return self._client.run(requests, deadline)

    def _reload(self, deadline: float) -> Version | None:
        """The live version or, if Redis has no pointer that this reader understands, the last one seen."""
        [stored] = self._client.run([request("GET", self._keys.control("pointer"))], deadline)
        if stored is not None:
            try:
                self._version = Version.parse(stored, self._keys)
            except (ValueError, KeyError, TypeError) as error:
                _log.warning("Ignoring the pointer in Redis: %r", error)
        if self._version is not None:
            self._reload_at = monotonic() + keys.POINTER_CACHE_SECONDS
        return self._version

    def _note_failure(self, error: redis.RedisError) -> None:
        if not self._failing:
            _log.warning("Redis at %s is unavailable, so quotas fall back: %s", self._client.servers, error)
        self._failing = True
