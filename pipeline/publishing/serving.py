"""What is live and what is held, going by Redis and the ledger together. Either may have missed a change."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.publishing.control import Control, encode
from pipeline.workdir import Workdir
from pipeline.workdir.erasures import Redact
from pipeline.workdir.pointer import Hold, Pointer

_log = logging.getLogger(__name__)


class _Holds(NamedTuple):
    """The holds that can be read and were not lifted."""

    in_redis: Hold | None
    in_ledger: Hold | None
    damage: Exception | None

    @property
    def all(self) -> list[Hold]:
        return [hold for hold in (self.in_redis, self.in_ledger) if hold]

    @property
    def current(self) -> Hold | None:
        if self.in_redis and self.in_ledger and self.in_redis.id == self.in_ledger.id:
            return self.in_ledger  # whose reason an erasure has seen to
        return max(self.all, key=lambda hold: hold.since, default=None)


class ServingState:
    def __init__(self, control: Control, workdir: Workdir) -> None:
        self._control, self._ledger, self._erasures = control, workdir.ledger, workdir.erasures

    def last_live(self) -> Pointer | None:
        """What Redis serves or, if it has lost data, what the ledger says that it should."""
        live = self._control.live()
        last_swap, _ = self._ledger.last_swap()
        return live if live and live.live_since >= last_swap else self._ledger.last_live()

    def hold(self) -> Hold | None:
        """The hold that either side has. Redis's stops a swap that is under way, and the ledger's outlives Redis."""
        holds = self._holds()
        if holds.damage and not holds.all:
            raise holds.damage
        return holds.current

    def lift_hold(self) -> None:
        stored = self._control.stored("hold")
        for hold in self._holds().all:
            self._ledger.record_lifted(hold)
        self._ledger.set_hold(None)
        self._control.replace("hold", stored, b"")

    def redact_hold(self, obeyed: int = 0) -> None:
        """Take out of the hold the users who were erased beyond that stamp."""
        if self._control.stored("hold") or self._holds().all:
            self._erasures.write_redacted(self._redact_hold, obeyed)

    def catch_up_redis(self) -> None:
        """Put back a hold that Redis has lost, and take away one that was lifted."""
        stored = self._control.stored("hold")
        with suppress(InputError, OSError):  # whoever asks for the hold hears of it
            hold = self.hold()
            if stored != encode(hold):
                self._control.replace("hold", stored, encode(hold))

    def catch_up_ledger(self, *, quietly: bool = False) -> bool:
        """Record what a command that was killed, or could not write, has done. Returns whether there was any."""
        changed = False
        for what, record in {"the hold": self._record_hold, "the swap": self._record_swaps}.items():
            try:
                changed |= record()
            except (InputError, OSError) as error:
                if not quietly:
                    cause = str(error).rstrip(".")
                    _log.warning("Warning: %s is in Redis, but not yet in the workdir. %s.", what, cause)
        return changed

    def _redact_hold(self, redact: Redact) -> None:
        if (hold := self._holds().in_ledger) and hold.redacted(redact) != hold:
            self._ledger.set_hold(hold.redacted(redact))
        while (stored := self._control.stored("hold")) != (new := self._redacted_value(stored, redact)):
            if self._control.replace("hold", stored, new):
                return

    def _redacted_value(self, stored: bytes, redact: Redact) -> bytes:
        try:
            hold = self._control.parse("hold", Hold, stored)
        except InputError:  # it stays damaged
            return redact(stored.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return encode(hold.redacted(redact)) if hold and hold.redacted(redact) != hold else stored

    def _record_swaps(self) -> bool:
        return sum(map(self._ledger.record_swap, self._control.kept())) > 0

    def _record_hold(self) -> bool:
        holds = self._holds()
        if holds.current is None:
            return False
        is_new = holds.in_ledger != holds.current
        if is_new:
            self._ledger.set_hold(holds.current)
        for replaced in (hold for hold in holds.all if hold.id != holds.current.id):
            self._ledger.record_lifted(replaced)
        return is_new

    def _holds(self) -> _Holds:
        in_redis, redis_damage = self._try_to_read(lambda: self._control.read("hold", Hold))
        in_ledger, ledger_damage = self._try_to_read(self._ledger.hold)
        return _Holds(in_redis, in_ledger, ledger_damage or redis_damage)

    def _try_to_read(self, read: Callable[[], Hold | None]) -> tuple[Hold | None, Exception | None]:
        try:
            hold = read()
        except (InputError, OSError) as error:
            return None, error
        with suppress(OSError):
            if hold and self._ledger.was_lifted(hold):
                return None, None
        return hold, None
