"""The list of erased users: for each, a keyed hash of the id and the instant before which no click of theirs counts.

An erasure adds files and changes none, so any number can overlap, and none needs a lock.
"""

import json
import secrets
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import copy
from functools import cache

import pyarrow as pa

from pipeline.errors import Damaged, FeedquotaError, InputError
from pipeline.records import parse_record
from pipeline.workdir.clicks_ahead import ClicksAhead
from pipeline.workdir.erased import Erased, rows_of
from pipeline.workdir.erasure_files import FOLDER, WAY_OUT, ErasureFiles
from pipeline.workdir.erasure_index import Erasure, ErasureHeader, ErasureIndex
from pipeline.workdir.folder import Folder

_HEADER = f"{FOLDER}/index.json"
_HEAVIEST = 2**32  # the stamp of a million erasures is still exact in Redis's scripts, which count in doubles

Redact = Callable[[str], str]


class ErasedMeanwhile(FeedquotaError):
    """Users were erased after this work began, so it may hold their clicks."""

    def __init__(self) -> None:
        super().__init__("Users were erased while this ran. Rerun it.")


class Erasures:
    """The list as it was when this command first looked. All that the command builds obeys that list."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._files = folder, ErasureFiles(folder)
        self.clicks_ahead = ClicksAhead(folder)
        self._seen: ErasureIndex | None = None
        self._obeyed: int | None = None  # the stamp when this command first looked, or last caught up
        self._recorded_here: dict[Erasure, pa.Array] = {}  # their ids, which spare hashing every user's

    # Stamps

    @property
    def latest(self) -> int:
        """The stamp of the whole list, or 0 if it is empty. To store it, take it from `commit_stamp`."""
        return self._index.stamp

    def commit_stamp(self) -> int:
        """Write the steps by which the list can tell for good what `latest` stands for, and return that stamp."""
        if steps := list(self._index.steps_to_take()):
            for step in steps:
                self._folder.write(f"{FOLDER}/{step}", b"")
            self._seen = ErasureIndex(self._index.header, self._index.files.union(steps))
        return self.latest

    def knows(self, stamp: int) -> bool:
        return self._index.knows(stamp)

    def look_again(self) -> None:
        self._seen = self._read_index()
        if self._obeyed is None:
            self._obeyed = self._seen.stamp

    def has_grown(self) -> bool:
        """True if users were erased since this command first looked, or since it last caught up."""
        with suppress(InputError, OSError):  # whatever uses the list next says so
            return self._obeyed is not None and self._obeyed != self._read_index().stamp
        return False

    def catch_up(self) -> None:
        """Obey the list as it is now. The erasures so far are then no reason to start again."""
        with suppress(InputError, OSError):
            self.look_again()
            self._obeyed = self.latest

    def confirm(self, erased_through: int = 0) -> None:
        """Raise unless the list is as it was, and has the erasures that something is known to obey."""
        if self.latest != self._read_index().stamp:
            raise ErasedMeanwhile
        self.require(erased_through)

    def require(self, erased_through: int) -> None:
        """Raise unless the list has the erasures of a stamp, which must have been read before the list was."""
        if erased_through > self.latest:
            raise InputError(
                f"The list in {self._folder.place(FOLDER)} is gone, or lacks an erasure that was made. {WAY_OUT}"
            )

    # Users

    @property
    def instants(self) -> list[int]:
        """When the erasures were made, in epoch ms and in order, without those of release 0.2."""
        return sorted(erasure.instant for erasure in self._index.erasures.values())

    def after(self, instant: int) -> Erased:
        """The users who were erased after that epoch millisecond."""
        later = [erasure for erasure in self._index.erasures.values() if erasure.instant > instant]
        return self._users(later, inherited_after=instant)

    def beyond(self, stamp: int) -> Erased:
        """The users of the erasures that something with that stamp does not obey."""
        return self._users(self._index.beyond(stamp), inherited_after=stamp if self.knows(stamp) else 0)

    def write_redacted(self, write: Callable[[Redact], object], obeyed: int = 0) -> None:
        """Have `write` store text less the users beyond the stamp, and again whenever an erasure lands meanwhile.

        That erasure may have looked before the text was there, or have had its own changes to it overwritten.
        """
        now = copy(self)
        applied = None
        now.look_again()
        while now.latest != applied:
            applied = now.latest
            write(now.redactor(obeyed))
            now.look_again()

    def write_error(self, write: Callable[[Redact], object]) -> None:
        """Have `write` store a redacted error or, if the list cannot be read, that fault in its place."""
        try:
            self.write_redacted(write)
        except InputError as fault:
            cause = str(fault)
            write(lambda text: text if text == cause else f"The error is left out, as it may name a user. {cause}")

    def redactor(self, obeyed: int = 0) -> Redact:
        """A function that takes the users beyond the stamp out of a text. It reads them on its first call."""
        erased = cache(lambda: self.beyond(obeyed))
        return cache(lambda text: erased().redact(text))

    # Files

    def record(self, user_ids: Collection[str], instant: int, *, above: int = 0) -> None:
        """Add an erasure, which takes the stamp past `above`. An id that is listed twice has the later instant."""
        key = self._write_header().key
        self.look_again()
        weight = max(above - self.latest, 0) + 1 + secrets.randbelow(_HEAVIEST)
        erasure = self._files.write(rows_of(key, user_ids, instant), instant, weight)
        self._recorded_here[erasure] = pa.array(list(user_ids), pa.string())
        self.look_again()
        self.commit_stamp()

    def verify(self) -> None:
        self._files.verify(self._index)

    def pack(self) -> None:
        self._files.pack(self._index)

    @property
    def _index(self) -> ErasureIndex:
        if self._seen is None:
            self.look_again()
        assert self._seen
        return self._seen

    def _users(self, erasures: list[Erasure], inherited_after: int) -> Erased:
        inherited = self._files.read_inherited(self._index, inherited_after)
        rows = pa.concat_tables([self._files.read(self._index, erasures), inherited])
        is_one_erasure = len(erasures) == 1 and not len(inherited)
        return Erased(rows, self._recorded_here.get(erasures[0]) if is_one_erasure else None)

    def _read_index(self) -> ErasureIndex:
        index = self._list()
        while lost := index.lost():
            # A listing takes time, and may show a file without one that was written just before it.
            index = self._list()
            if index.lost() == lost:
                raise InputError(f"{self._folder.place(f'{FOLDER}/{lost}')} is missing. {WAY_OUT}")
        return index

    def _list(self) -> ErasureIndex:
        files = frozenset(self._folder.names(FOLDER))
        header, _ = self._read_header()
        if header is None and any(name.endswith((".parquet", ".step")) for name in files):
            raise InputError(f"{self._folder.place(_HEADER)} is missing. {WAY_OUT}")
        index = ErasureIndex(header or ErasureHeader(key=""), files)
        return self._seen if self._seen and index == self._seen else index  # which has parsed the names already

    def _read_header(self) -> tuple[ErasureHeader | None, bool]:
        """The header, and whether it is stored in this release's format."""
        if (content := self._folder.read(_HEADER)) is None:
            return None, False
        place = self._folder.place(_HEADER)
        try:
            header = parse_record(ErasureHeader, content, place, ErasureHeader.newest_format, WAY_OUT)
        except Damaged as damage:  # which callers take for something that can be rebuilt
            raise InputError(str(damage)) from None
        return header, json.loads(content)["format"] == header.stored_format

    def _write_header(self) -> ErasureHeader:
        """Store the header before any erasure, so that erasures without one always mean that it was lost."""
        self.look_again()
        header, is_current = self._read_header()
        header = header or ErasureHeader(key=secrets.token_hex(8))
        if not is_current:
            self._folder.write_record(_HEADER, header)
        return header
