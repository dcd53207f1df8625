"""What was served, and what may be: every swap, the hold and the running experiment."""

from collections.abc import Iterator
from datetime import datetime

from pipeline.records import Record
from pipeline.split import NO_EXPERIMENT, Experiment
from pipeline.workdir.folder import Folder
from pipeline.workdir.pointer import Hold, Pointer


class _Swap(Record):
    pointer: Pointer


class Ledger:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def record_swap(self, pointer: Pointer) -> None:
        file = f"served/swaps/{pointer.live_since}-{pointer.copy_name}.json"
        if self._folder.read(file) is None:
            self._folder.write_record(file, _Swap(pointer=pointer))

    def swaps(self) -> Iterator[Pointer]:
        """The pointers that were live, the latest first."""
        for name in reversed(self._folder.names("served/swaps")):
            if swap := self._folder.read_record(f"served/swaps/{name}", _Swap):
                yield swap.pointer

    def last_live(self) -> Pointer | None:
        return next(self.swaps(), None)

    def live_version(self) -> str | None:
        live = self.last_live()
        return live.version if live else None

    def has_clicks_until(self, instant: datetime) -> bool:
        """Whether the live version was made from all the clicks before `instant`."""
        live = self.last_live()
        return live is not None and live.cutoff >= instant

    def hold(self) -> Hold | None:
        return self._folder.read_record("served/hold.json", Hold)

    def set_hold(self, hold: Hold | None) -> None:
        self._folder.write_record("served/hold.json", hold)

    def experiment(self) -> Experiment:
        return self._folder.read_record("served/experiment.json", Experiment) or NO_EXPERIMENT

    def has_experiment(self) -> bool:
        """Even one that cannot be read."""
        return self._folder.read("served/experiment.json") is not None

    def set_experiment(self, experiment: Experiment) -> None:
        self._folder.write_record("served/experiment.json", experiment if experiment.name else None)
