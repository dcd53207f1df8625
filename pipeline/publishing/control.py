"""The small keys that decide which copy is live, and the script that swaps it."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

from feedquota_client import keys
from feedquota_client.steps import request
from pipeline.errors import Damaged, FeedquotaError
from pipeline.publishing.clock import outranks
from pipeline.publishing.connection import Connection
from pipeline.records import Record, Stored, parse_record
from pipeline.workdir.pointer import Hold, Pointer

SwapResult = Literal["swapped", "held", "superseded", "lease_lost", "erased", "disowned"]

KEPT = ("pointer", "previous")  # the keys whose copies stay
_TURN_MS = 20_000
_WAYS_OUT = {
    "hold": "Lift the hold with `feedquota resume`, or set it again with `feedquota rollback`.",
    "owner": "If the namespace is this workdir's, run `feedquota claim`.",
}

# Over maxmemory, Redis lets a script write once it has run a command that frees memory. The flag allow-oom would do
# the same, but only from Redis 7.
_PRELUDE = """
local scratch = table.remove(KEYS, 1)
redis.call('DEL', scratch)
local function get(key) return redis.call('GET', key) or '' end
local function names(key, copy) return string.find(get(key), '"' .. copy .. '"', 1, true) end
"""

_SWAP = """
local pointer, previous, hold, lease, owner, erased = unpack(KEYS)
local new, expected, copy, our_owner, erased_through, new_hold, restoring, keep_live = unpack(ARGV)
if get(owner) ~= our_owner then return 'disowned' end
local live = get(pointer)
if live ~= new then
  if restoring == '0' and get(hold) ~= '' then return 'held' end
  if live ~= expected then return 'moved' end
  if not (names(pointer, copy) or names(previous, copy)) then
    if (tonumber(get(erased)) or 0) > tonumber(erased_through) then return 'erased' end
    if get(lease) == '' then return 'lease_lost' end
  end
  redis.call('SET', pointer, new)
  if keep_live == '1' then redis.call('SET', previous, live) end
  redis.call('DEL', lease)
end
if new_hold ~= '' then redis.call('SET', hold, new_hold) end
return 'swapped'
"""

_REPLACE = """
local expected, new, milliseconds = unpack(ARGV)
local stored = get(KEYS[1])
if stored == new then return 1 end
if stored ~= expected then return 0 end
if new == '' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], new) end
if milliseconds ~= '0' then redis.call('PEXPIRE', KEYS[1], milliseconds) end
return 1
"""

_TOUCH = "redis.call('SET', scratch, 1) redis.call('DEL', scratch)"


def encode(record: Record | None) -> bytes:
    if record is None:
        return b""
    return json.dumps({"format": keys.FORMAT} | record.model_dump(mode="json"), separators=(",", ":")).encode()


class Control:
    def __init__(self, redis: Connection) -> None:
        self.redis = redis
        self._key = redis.keys.control

    # Reading

    def stored(self, name: str) -> bytes:
        """The value of a control key, which is empty if there is no such key."""
        return self.redis.run([request("GET", self._key(name))])[0] or b""

    def parse(self, name: str, kind: type[Stored], stored: bytes) -> Stored | None:
        way_out = _WAYS_OUT.get(name, "`feedquota publish` puts the record back.")
        place = f"the Redis key {self._key(name).decode()}"
        return parse_record(kind, stored, place, keys.FORMAT, way_out) if stored else None

    def read(self, name: str, kind: type[Stored]) -> Stored | None:
        return self.parse(name, kind, self.stored(name))

    def pointer_in(self, stored: bytes) -> Pointer | None:
        """Parse a pointer. A damaged one counts as none, so that the next swap can replace it."""
        with suppress(Damaged):
            return self.parse("pointer", Pointer, stored)
        return None

    def live(self) -> Pointer | None:
        return self.pointer_in(self.stored("pointer"))

    def kept(self) -> list[Pointer]:
        """The live pointer and then the previous one, as far as they exist."""
        return [pointer for _, _, pointer in self.stored_pointers()]

    def stored_pointers(self) -> Iterator[tuple[str, bytes, Pointer]]:
        """Each kept pointer, after its key's name and the value that `replace` must find there."""
        for name in KEPT:
            stored = self.stored(name)
            if pointer := self.pointer_in(stored):
                yield name, stored, pointer

    def erased_through(self) -> int:
        """The stamp of the erasures that Redis was told of."""
        stored = self.stored("erased")
        return int(stored) if stored.isdigit() else 0

    # Writing. All of it works over maxmemory.

    def script(self, source: str, names: tuple[str, ...], *arguments: bytes | str | int) -> Any:
        return self.redis.script(_PRELUDE + source, list(map(self._key, ("scratch", *names))), *arguments)

    def replace(self, name: str, expected: bytes, new: bytes, *, milliseconds: int = 0) -> bool:
        """Set the key, unless somebody else has changed it meanwhile. Empty stands for no key."""
        return bool(self.script(_REPLACE, (name,), expected, new, milliseconds))

    def overwrite(self, name: str, new: bytes) -> None:
        while not self.replace(name, self.stored(name), new):
            pass

    def touch(self) -> None:
        """A write that changes nothing. WAIT vouches only for what came before its own connection's last write."""
        self.script(_TOUCH, ())

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keeps other commands out of a short change to both Redis and the workdir."""
        token = secrets.token_hex(8).encode()
        while not self.replace("turn", b"", token, milliseconds=_TURN_MS):
            time.sleep(0.05)
        try:
            yield
        finally:
            with suppress(FeedquotaError):
                self.replace("turn", token, b"")

    def swap(self, pointer: Pointer, owner: bytes, after: int, *, restoring: bool, hold: Hold | None) -> SwapResult:
        """Make a copy live, and set the `hold` with it. A restore ignores a hold and the order of rounds.

        `owner` is what the owner's key must hold, and `after` the time of the ledger's last swap.
        """
        names = (*KEPT, "hold", f"lease:{pointer.copy_name}", "owner", "erased")
        while True:
            now = self.redis.now()
            stored = self.stored("pointer")
            live = self.pointer_in(stored)
            if live and live.copy_name == pointer.copy_name and live.live_since >= after:
                new = stored
            elif live and not restoring and outranks(live, pointer.order, now):
                return "superseded"
            else:
                # Later than the last swap whatever the clock says: the ledger is ordered by it.
                new = encode(pointer.changed(live_since=max(now, after + 1, live.live_since + 1 if live else 0)))
            arguments: dict[str, bytes | str | int] = {  # in the script's order
                "new": new,
                "expected": stored,
                "copy": pointer.copy_name,
                "our_owner": owner,
                "erased_through": pointer.erased_through,
                "new_hold": encode(hold),
                "restoring": int(restoring),
                "keep_live": int(live is not None and live.version != pointer.version),
            }
            if (result := self.script(_SWAP, names, *arguments.values()).decode()) != "moved":
                return result
