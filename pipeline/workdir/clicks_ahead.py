"""Erased users' clicks that were in the log at their erasure, but are dated later. They are erased too.

An erasure does not read the log, so rounds find them. What they find is kept, since compaction hides how old a row is.
"""

from collections.abc import Collection

from pipeline.digest import digest
from pipeline.errors import Damaged, InputError
from pipeline.records import Record, Stored
from pipeline.workdir.erasure_files import FOLDER
from pipeline.workdir.folder import Folder

_AHEAD = f"{FOLDER}/ahead"
_WAY_OUT = "Restore it from a backup or, failing that, remove it. The next round then searches the log again."


class FoundClicks(Record):
    key: str
    clicks: list[tuple[str, int]]  # the user's hash, and the time in epoch ms


class Searched(Record):
    """The pieces of a log that need no second search, for as long as all that was found is still there."""

    pieces: list[str]
    found: list[str]


class _Files(Record):
    marks: list[str]


class ClicksAhead:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def note_files(self, marks: Collection[str], instant: int) -> None:
        """Record the files that the log had at that instant, although they are dated later."""
        if marks:
            record = _Files(marks=sorted(marks))
            self._folder.write_record(f"{_AHEAD}/files-{instant}-{digest(record.marks)}.json", record)

    def noted_files(self) -> dict[str, int]:
        """The first instant at which each noted file was seen, by its mark."""
        latest_first = reversed(self._names("files"))
        return {mark: int(name.split("-")[1]) for name in latest_first for mark in self._read(name, _Files).marks}

    def add(self, found: FoundClicks) -> None:
        last = max(time for _, time in found.clicks)
        self._folder.write_record(f"{_AHEAD}/clicks-{last}-{digest(found.clicks)}.json", found)

    def names(self) -> list[str]:
        """The files that `add` has written."""
        return self._names("clicks")

    def since(self, start: int) -> list[FoundClicks]:
        """The records that hold all the clicks that are dated from that epoch millisecond on."""
        return [self._read(name, FoundClicks) for name in self.names() if int(name.split("-")[1]) >= start]

    def _names(self, kind: str) -> list[str]:
        return [name for name in self._folder.names(_AHEAD) if name.startswith(f"{kind}-")]

    def _read(self, name: str, kind: type[Stored]) -> Stored:
        try:
            record = self._folder.read_record(f"{_AHEAD}/{name}", kind, _WAY_OUT)
        except Damaged as damage:  # which callers take for something that can be rebuilt
            raise InputError(str(damage)) from None
        if record is None:
            raise InputError(f"{self._folder.place(f'{_AHEAD}/{name}')} went while it was being read. Rerun.")
        return record
