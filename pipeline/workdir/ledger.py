"""What was served, and what may be: every swap, the hold, the experiment, the policy and the namespace's token."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from pipeline.errors import Damaged, InputError
from pipeline.quota.settings import Modality
from pipeline.records import Json, Record, ignoring_unknown_keys
from pipeline.split import NO_EXPERIMENT, Experiment
from pipeline.workdir.folder import Folder
from pipeline.workdir.pointer import Hold, Pointer

_SWAPS = "served/swaps"
HOLD_FILE = "served/hold.json"
_EXPERIMENT = "served/experiment.json"
_APPLIED = "served/policy.json"
_SPOILED = "served/spoiled.json"
_OWNER_TOKEN = "served/owner.json"


class OwnerToken(Record):
    """The workdir's proof that it owns a namespace. Redis holds the same token."""

    token: str
    address: str  # a hash of where the namespace is, which tells an emptied Redis from another one


class Applied(Record):
    """The policy that a command last made live on purpose. No round that began earlier may undo it."""

    at: int  # when the command read it, in epoch microseconds by Redis's clock
    quota: Json  # only the keys that the config set
    modalities: dict[str, Annotated[Modality, ignoring_unknown_keys(Modality)]]


class Spoiled(Record):
    """A version that went live before the checks could tell that its data was bad."""

    version: str
    last_clean: str


class _Swap(Record):
    pointer: Pointer


class Ledger:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    # Swaps

    def record_swap(self, pointer: Pointer) -> bool:
        """Record it, unless that has been done. Returns whether anything was written."""
        file = f"{_SWAPS}/{pointer.live_since}-{pointer.copy_name}.json"
        recorded = self._folder.read_if_sound(file, _Swap)
        if recorded and recorded.pointer.erased_through >= pointer.erased_through:
            return False
        self._folder.write_record(file, _Swap(pointer=pointer))
        return True

    def swaps(self) -> Iterator[Pointer]:
        """The pointers that were live, the latest first."""
        swaps = (self._folder.read_record(file, _Swap) for file in self._swap_files())
        return (swap.pointer for swap in swaps if swap)

    def swaps_during(self, start: datetime, end: datetime, *, lenient: bool = False) -> Iterator[Pointer]:
        """The pointers that were live at some time from `start` up to `end`, the latest first. It reads no others.

        If it is `lenient`, it passes over those that are damaged.
        """
        read = self._folder.read_if_sound if lenient else self._folder.read_record
        for file in self._swap_files():
            since, _ = _swap_named(file)
            if since < end.timestamp() * 1e6 and (swap := read(file, _Swap)):
                yield swap.pointer
                if swap.pointer.live_since <= start.timestamp() * 1e6:
                    return

    def readable_swaps(self) -> Iterator[Pointer]:
        for file in self._swap_files():
            try:
                if swap := self._folder.read_record(file, _Swap):
                    yield swap.pointer
            except InputError as error:
                self._folder.pass_over(error.fault if isinstance(error, Damaged) else str(error).rstrip("."))

    def swap_nearest_cutoff(self, cutoff: datetime) -> Pointer | None:
        """The first pointer whose cutoff is no earlier. It reads few, since cutoffs fall only at a rollback."""

        def is_late_enough(file: str) -> bool:
            swap = self._folder.read_if_sound(file, _Swap)
            return swap is not None and swap.pointer.cutoff >= cutoff

        files = self._folder.files_in(_SWAPS)
        place = bisect_left(files, True, key=is_late_enough)
        swap = self._folder.read_if_sound(files[place], _Swap) if place < len(files) else None
        return swap.pointer if swap else None

    def last_clean_before(self, version: str) -> str | None:
        """Where a rollback should go, if the checks have found that version spoiled."""
        spoiled = self._folder.read_if_sound(_SPOILED, Spoiled)
        return spoiled.last_clean if spoiled and spoiled.version == version else None

    def set_spoiled(self, spoiled: Spoiled) -> None:
        self._folder.write_record(_SPOILED, spoiled)

    def last_swap(self) -> tuple[int, str]:
        """The last swap's time and copy, which the file's name tells even if the file is torn."""
        return next((named for named in map(_swap_named, self._swap_files()) if named[0]), (0, ""))

    def has_swaps(self) -> bool:
        return bool(self._swap_files())

    def last_live(self) -> Pointer | None:
        return next(self.swaps(), None)

    def live_version(self) -> str | None:
        live = self.last_live()
        return live.version if live else None

    def has_clicks_until(self, instant: datetime) -> bool:
        """Whether the live version was made from all the clicks before `instant`."""
        live = self.last_live()
        return live is not None and live.cutoff >= instant

    def _swap_files(self) -> list[str]:
        return self._folder.files_in(_SWAPS)[::-1]

    # The hold

    def hold(self) -> Hold | None:
        way_out = "It was a hold. Lift it with `feedquota resume`, or set it again with `feedquota rollback`."
        hold = self._folder.read_record(HOLD_FILE, Hold, way_out)
        return None if hold is None or self.was_lifted(hold) else hold

    def set_hold(self, hold: Hold | None) -> None:
        self._folder.write_record(HOLD_FILE, hold)

    def record_lifted(self, hold: Hold) -> None:
        self._folder.write_record(f"served/lifted/{hold.id}.json", Record())

    def was_lifted(self, hold: Hold) -> bool:
        return self._folder.has(f"served/lifted/{hold.id}.json")

    # The experiment

    def experiment(self) -> Experiment:
        way_out = "Restore it, or run `feedquota experiment stop` to go on without an experiment."
        expected = self.has_owner_token()
        experiment = self._folder.read_record(_EXPERIMENT, Experiment, way_out)
        if experiment is None and expected:
            raise Damaged(f"{self._folder.place(_EXPERIMENT)} is missing", way_out)
        return experiment or NO_EXPERIMENT

    def has_experiment(self) -> bool:
        """Whether there is one, even one that cannot be read."""
        try:
            return self.experiment().name is not None
        except InputError:
            return True

    def set_experiment(self, experiment: Experiment) -> None:
        self._folder.write_record(_EXPERIMENT, experiment)

    # The policy

    def applied(self) -> Applied | None:
        return self._folder.read_if_sound(_APPLIED, Applied)

    def set_applied(self, applied: Applied | None) -> None:
        self._folder.write_record(_APPLIED, applied)

    # The namespace

    def owner_token(self) -> OwnerToken | None:
        try:
            return self._folder.read_if_sound(_OWNER_TOKEN, OwnerToken)
        except (InputError, OSError) as error:  # a rollback must not need it
            self._folder.pass_over(f"Cannot read {self.owner_token_place()} ({error})")
            return None

    def has_owner_token(self) -> bool:
        """Whether there is one, even one that cannot be read."""
        return self._folder.has(_OWNER_TOKEN)

    def owner_token_place(self) -> str:
        return self._folder.place(_OWNER_TOKEN)

    def set_owner_token(self, token: OwnerToken) -> None:
        # From now on "no experiment" is written down too, so that a lost file cannot end one unnoticed.
        if not (self._folder.has(_EXPERIMENT) or self.has_owner_token()):
            self.set_experiment(NO_EXPERIMENT)
        self._folder.write_record(_OWNER_TOKEN, token)


def _swap_named(file: str) -> tuple[int, str]:
    since, _, copy = file.rpartition("/")[2].removesuffix(".json").partition("-")
    return (int(since), copy) if since.isdecimal() else (0, "")
