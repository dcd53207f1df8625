"""What is live and what is held, going by Redis and the ledger together. Either may have missed a change."""

import logging
from contextlib import suppress
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.publishing.control import Control, encode
from pipeline.workdir.erasures import Erasures, Redact
from pipeline.workdir.ledger import Ledger
from pipeline.workdir.pointer import Hold, Pointer

_log = logging.getLogger(__name__)


def redacted(hold: Hold, redact: Redact) -> Hold:
    return hold.changed(by=redact(hold.by), reason=redact(hold.reason))


class _Holds(NamedTuple):
    """Those that can be read and were not lifted."""

    in_redis: Hold | None
    in_ledger: Hold | None
    damage: Exception | None

    @property
    def standing(self) -> list[Hold]:
        return [hold for hold in (self.in_redis, self.in_ledger) if hold]

    @property
    def current(self) -> Hold | None:
        if self.in_redis and self.in_ledger and self.in_redis.id == self.in_ledger.id:
            return self.in_ledger  # whose reason an erasure has seen to
        return max(self.standing, key=lambda hold: hold.since, default=None)


class Served:
    def __init__(self, control: Control, ledger: Ledger) -> None:
        self._control, self._ledger = control, ledger

    def last_live(self) -> Pointer | None:
        """What Redis serves or, if it has lost data, what the ledger says that it should."""
        live, (last_swap, _) = self._control.live(), self._ledger.last_swap()
        return live if live and live.live_since >= last_swap else self._ledger.last_live()

    def hold(self) -> Hold | None:
        """Redis's copy stops a swap that is under way. The workdir's outlives Redis. Either will do."""
        holds = self._holds()
        if holds.damage and not holds.standing:
            raise holds.damage
        return holds.current

    def lift_hold(self) -> None:
        stored = self._control.stored("hold")
        for hold in self._holds().standing:
            self._ledger.record_lifted(hold)
        self._ledger.set_hold(None)
        self._control.replace("hold", stored, b"")

    def redact_hold(self, erasures: Erasures, obeyed: int = 0) -> None:
        """Take out of it the users who were erased beyond that stamp."""
        if self._control.stored("hold") or self._holds().standing:
            erasures.write_redacted(self._redact_hold, obeyed)

    def catch_up_redis(self) -> None:
        """Put back a hold that it has lost, and take away one that was lifted."""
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
        if (hold := self._holds().in_ledger) and redacted(hold, redact) != hold:
            self._ledger.set_hold(redacted(hold, redact))
        while (stored := self._control.stored("hold")) != (new := self._redacted_value(stored, redact)):
            if self._control.replace("hold", stored, new):
                return

    def _redacted_value(self, stored: bytes, redact: Redact) -> bytes:
        try:
            hold = self._control.parse("hold", Hold, stored)
        except InputError:  # it stays damaged
            return redact(stored.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return encode(redacted(hold, redact)) if hold and redacted(hold, redact) != hold else stored

    def _record_swaps(self) -> bool:
        return sum(map(self._ledger.record_swap, self._control.kept())) > 0

    def _record_hold(self) -> bool:
        holds = self._holds()
        if holds.current is None:
            return False
        is_new = holds.in_ledger != holds.current
        if is_new:
            self._ledger.set_hold(holds.current)
        for replaced in (hold for hold in holds.standing if hold.id != holds.current.id):
            self._ledger.record_lifted(replaced)
        return is_new

    def _holds(self) -> _Holds:
        found, damage = list[Hold | None](), None
        for read in (lambda: self._control.read("hold", Hold), self._ledger.hold):
            try:
                hold = read()
            except (InputError, OSError) as error:
                hold, damage = None, error
            found.append(None if hold and self._was_lifted(hold) else hold)
        return _Holds(found[0], found[1], damage)

    def _was_lifted(self, hold: Hold) -> bool:
        with suppress(OSError):
            return self._ledger.was_lifted(hold)
        return False
