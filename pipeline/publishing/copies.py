"""Leases and deletes copies. A copy is one write of a version under a prefix of its own, so no two share a key."""

import logging
import secrets
from dataclasses import dataclass

from pydantic import ValidationError

from feedquota_client.keys import POINTER_CACHE_SECONDS
from feedquota_client.steps import request
from pipeline.publishing.buckets import for_each_bucket
from pipeline.publishing.clock import outranks
from pipeline.publishing.control import KEPT, Control
from pipeline.records import Record, ZuluInstant
from pipeline.workdir.pointer import Pointer

_log = logging.getLogger(__name__)

_LEASE = """
local copies, lease = unpack(KEYS)
local now = redis.call('TIME')
redis.call('HSET', copies, ARGV[1], ARGV[2])
redis.call('SET', lease, 1, 'PX', ARGV[3])
return now[1] * 1000 + math.floor(now[2] / 1000) + ARGV[3]
"""

# Once a copy is neither live nor previous and has no lease, nothing can make it live, so it is safe to delete.
_REVOKE = """
local pointer, previous, lease = unpack(KEYS)
if names(pointer, ARGV[1]) or names(previous, ARGV[1]) then return 0 end
if ARGV[2] == '0' and get(lease) ~= '' then return 0 end
redis.call('DEL', lease)
return 1
"""


@dataclass(frozen=True)
class Lease:
    """A publisher's right, for a limited time, to write one copy and make it live."""

    copy: str
    expires_at: int  # epoch milliseconds, by Redis's clock

    @property
    def key_name(self) -> str:
        return f"lease:{self.copy}"


class _Registered(Record):
    """A copy's entry in the list of copies."""

    buckets: int
    order: tuple[ZuluInstant, int] | None  # a restore has none, since no round can beat it
    erased_through: int = 0


class Copies:
    def __init__(self, control: Control) -> None:
        self._control, self._redis = control, control.redis
        self._key = control.redis.keys.control

    def lease(self, pointer: Pointer, seconds: float, *, restoring: bool) -> Lease:
        """Register a new copy, before any of its buckets exists, so that cleanup can always find them."""
        copy = secrets.token_hex(4)
        order = None if restoring else pointer.order
        entry = _Registered(buckets=pointer.buckets, order=order, erased_through=pointer.erased_through)
        keys = self._key("copies"), self._key(f"lease:{copy}")
        return Lease(copy, self._redis.script(_LEASE, keys, copy, entry.model_dump_json(), int(seconds * 1000)))

    def stands(self, lease: Lease) -> bool:
        return bool(self._control.stored(lease.key_name))

    def clean_up(self) -> None:
        """Delete every copy that is not live, not previous and not being written by an attempt that can still win."""
        stored = self._control.stored("pointer")
        live = self._control.pointer_in(stored)
        if stored and live is None:
            return  # readers keep to the last sound pointer, and there is no telling which copy that named
        now = self._redis.now()
        erased_through = self._control.erased_through()
        last_read = self.last_read()
        for copy, entry in self._registered().items():
            is_beaten = bool(live and entry.order and outranks(live, entry.order, now))
            is_doomed = is_beaten or entry.erased_through < erased_through
            self.discard(copy, entry.buckets, revoke=is_doomed, not_before=last_read)

    def last_read(self) -> int:
        """Until when, in epoch ms, readers may still use what was live before the previous version."""
        previous = self._control.pointer_in(self._control.stored("previous"))
        replaced = min(previous.live_since, self._redis.now()) if previous else 0
        return replaced // 1000 + int(POINTER_CACHE_SECONDS * 1000)

    def discard(self, copy: str, buckets: int, *, revoke: bool, not_before: int = 1) -> None:
        """Delete a copy at `not_before` (epoch ms), unless it is live, previous or, without `revoke`, leased."""
        if self._control.script(_REVOKE, (*KEPT, f"lease:{copy}"), copy, int(revoke)):
            for_each_bucket(self._redis, copy, range(buckets), "PEXPIREAT", not_before)
            self._redis.run([request("HDEL", self._key("copies"), copy)])

    def _registered(self) -> dict[str, _Registered]:
        [listed] = self._redis.run([request("HGETALL", self._key("copies"))])
        entries = {}
        for copy, stored in zip(listed[::2], listed[1::2], strict=True):
            try:
                entries[copy.decode()] = _Registered.model_validate_json(stored)
            except (ValidationError, UnicodeError):
                _log.warning("Warning: Redis's entry for the copy %r is damaged, so its keys may stay.", copy)
        return entries
