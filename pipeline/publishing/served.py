"""What is live and what is held, going by Redis and the ledger together. Either may have missed a change."""

import logging
from contextlib import suppress

from pipeline.errors import InputError
from pipeline.publishing.control import Control, encode
from pipeline.workdir.ledger import Ledger
from pipeline.workdir.pointer import Hold, Pointer

_log = logging.getLogger(__name__)


class Served:
    def __init__(self, control: Control, ledger: Ledger) -> None:
        self._control, self._ledger = control, ledger

    def last_live(self) -> Pointer | None:
        """What Redis serves or, if it has lost data, what the ledger says that it should."""
        live, (last_swap, _) = self._control.live(), self._ledger.last_swap()
        return live if live and live.live_since >= last_swap else self._ledger.last_live()

    def hold(self) -> Hold | None:
        """Redis's copy stops a swap that is under way. The workdir's outlives Redis. Either will do."""
        holds, damage = self._holds()
        if damage and not holds:
            raise damage
        return max(holds, key=lambda hold: hold.since, default=None)

    def lift_hold(self) -> None:
        stored = self._control.stored("hold")
        for hold in self._holds()[0]:
            self._ledger.record_lifted(hold)
        self._ledger.set_hold(None)
        self._control.replace("hold", stored, b"")

    def catch_up_redis(self) -> None:
        """Put back a hold that it has lost, and take away one that was lifted."""
        stored = self._control.stored("hold")
        with suppress(InputError):  # whoever asks for the hold hears of it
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

    def _record_swaps(self) -> bool:
        return sum(map(self._ledger.record_swap, self._control.kept())) > 0

    def _record_hold(self) -> bool:
        (holds, damage), hold = self._holds(), self.hold()
        if hold is None or (holds == [hold, hold] and not damage):
            return False
        recorded = None
        with suppress(InputError):
            recorded = self._ledger.hold()
        if recorded != hold:
            self._ledger.set_hold(hold)
        for replaced in (other for other in holds if other.id != hold.id):
            self._ledger.record_lifted(replaced)
        return recorded != hold

    def _holds(self) -> tuple[list[Hold], Exception | None]:
        """Redis's and then the ledger's, as far as they stand, and the error of one that cannot be read."""
        holds, damage = [], None
        for read in (lambda: self._control.read("hold", Hold), self._ledger.hold):
            try:
                holds.append(read())
            except (InputError, OSError) as error:
                damage = error
        return [hold for hold in holds if hold and not self._was_lifted(hold)], damage

    def _was_lifted(self, hold: Hold) -> bool:
        with suppress(OSError):
            return self._ledger.was_lifted(hold)
        return False
