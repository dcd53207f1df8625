"""The pointer, the hold and the leases: everything that decides which copy is live.

A version is a round's quotas. A copy is one attempt's write of a version into Redis, under its own key prefix, so no
two writers ever share a key.
"""

import json
import secrets
import time
from dataclasses import dataclass
from typing import Literal

from feedquota_client import keys
from feedquota_client.steps import request
from pipeline.publishing.buckets import for_each_bucket
from pipeline.publishing.session import Session
from pipeline.records import Record, Stored, ZuluInstant, parse_record
from pipeline.workdir.pointer import Hold, Pointer

Verdict = Literal["swapped", "held", "superseded", "lease_lost"]

_LEASE = """
local copies, lease = unpack(KEYS)
local now = redis.call('TIME')
redis.call('HSET', copies, ARGV[1], ARGV[2])
redis.call('SET', lease, 1, 'PX', ARGV[3])
return now[1] * 1000 + math.floor(now[2] / 1000) + ARGV[3]
"""

_SWAP = """
local pointer, previous, hold, lease = unpack(KEYS)
local new, expected_copy, restoring = cjson.decode(ARGV[1]), ARGV[2], ARGV[3] == '1'
local stored, kept = redis.call('GET', pointer), redis.call('GET', previous)
local live = stored and cjson.decode(stored)
if live and live.copy == new.copy then return 'swapped' end
if not restoring then
  if redis.call('EXISTS', hold) == 1 then return 'held' end
  if live and (new.cutoff < live.cutoff or new.cutoff == live.cutoff and new.ticket < live.ticket) then
    return 'superseded'
  end
end
if redis.call('EXISTS', lease) == 0 and not (kept and cjson.decode(kept).copy == new.copy) then return 'lease_lost' end
if (live and live.copy or '') ~= expected_copy then return 'moved' end
redis.call('SET', pointer, ARGV[1])
if live and live.version ~= new.version then redis.call('SET', previous, stored) end
redis.call('DEL', lease)
return 'swapped'
"""

# Once a copy is neither live nor previous and has no lease, nothing can make it live, so it is safe to delete.
_REVOKE = """
local pointer, previous, lease = unpack(KEYS)
for _, key in ipairs({pointer, previous}) do
  local stored = redis.call('GET', key)
  if stored and cjson.decode(stored).copy == ARGV[1] then return 0 end
end
if ARGV[2] == '0' and redis.call('EXISTS', lease) == 1 then return 0 end
redis.call('DEL', lease)
return 1
"""


@dataclass(frozen=True)
class Lease:
    """A publisher's right, for a limited time, to write one copy and make it live."""

    copy: str
    expires_at: int  # epoch milliseconds, by Redis's clock


class _Registered(Record):
    """A copy's entry in the list of copies."""

    buckets: int
    order: tuple[ZuluInstant, int] | None  # a restore has none, since no round can beat it


class Control:
    def __init__(self, session: Session) -> None:
        self.session, self._key = session, session.keys.control

    def live(self) -> Pointer | None:
        return self._read("pointer", Pointer)

    def previous(self) -> Pointer | None:
        return self._read("previous", Pointer)

    def hold(self) -> Hold | None:
        return self._read("hold", Hold)

    def set_hold(self, hold: Hold | None) -> None:
        key = self._key("hold")
        stored = hold and json.dumps({"format": keys.FORMAT} | hold.model_dump(mode="json"))
        self.session.run([request("SET", key, stored) if stored else request("DEL", key)])

    def lease(self, pointer: Pointer, seconds: float, *, restoring: bool) -> Lease:
        """Register a new copy, before any of its buckets exists, so that cleanup can always find them."""
        copy = secrets.token_hex(4)
        entry = _Registered(buckets=pointer.buckets, order=None if restoring else pointer.order)
        script_keys = self._key("copies"), self._key(f"lease:{copy}")
        return Lease(copy, self.session.script(_LEASE, script_keys, copy, entry.model_dump_json(), int(seconds * 1000)))

    def lease_stands(self, copy: str) -> bool:
        return bool(self.session.run([request("EXISTS", self._key(f"lease:{copy}"))])[0])

    def swap(self, pointer: Pointer, *, restoring: bool) -> Verdict:
        """Make a copy live. A restore ignores the hold and the order of rounds."""
        script_keys = *map(self._key, ("pointer", "previous", "hold")), self._key(f"lease:{pointer.copy_name}")
        while True:
            live = self.live()
            live_copy, last_swap = (live.copy_name, live.live_since) if live else ("", 0)
            # Later than the last swap even if this host's clock is behind: the ledger is ordered by it.
            stamped = pointer.changed(live_since=max(time.time_ns() // 1000, last_swap + 1))
            stored = json.dumps(stamped.model_dump(mode="json"), separators=(",", ":"))
            verdict = self.session.script(_SWAP, script_keys, stored, live_copy, int(restoring)).decode()
            if verdict != "moved":
                return verdict

    def clean_up(self) -> None:
        """Delete every copy that is not live, not previous and not being written by an attempt that can still win."""
        live, previous = self.live(), self.previous()
        # Readers may hold on to what was live before the previous version for their cache time.
        last_read = previous.live_since // 1000 + int(keys.POINTER_CACHE_SECONDS * 1000) if previous else 0
        [listed] = self.session.run([request("HGETALL", self._key("copies"))])
        for copy, stored in zip(listed[::2], listed[1::2], strict=True):
            entry = _Registered.model_validate_json(stored)
            beaten = bool(live and entry.order and entry.order < live.order)
            self.discard(copy.decode(), entry.buckets, revoke=beaten, not_before=last_read)

    def discard(self, copy: str, buckets: int, *, revoke: bool, not_before: int = 0) -> None:
        """Delete a copy at `not_before` (epoch ms), unless it is live, previous or, without `revoke`, leased."""
        script_keys = self._key("pointer"), self._key("previous"), self._key(f"lease:{copy}")
        if self.session.script(_REVOKE, script_keys, copy, int(revoke)):
            for_each_bucket(self.session, copy, range(buckets), "PEXPIREAT", max(not_before, 1))
            self.session.run([request("HDEL", self._key("copies"), copy)])

    def _read(self, name: str, kind: type[Stored]) -> Stored | None:
        [stored] = self.session.run([request("GET", self._key(name))])
        if stored is None:
            return None
        return parse_record(kind, stored, self._key(name).decode(), keys.FORMAT)
