"""The list of erased users: for each, a keyed hash of the id and the instant before which no click of theirs counts.

The list is one Parquet file, which each erasure replaces, and a small index that names it.
"""

import hashlib
import re
import secrets
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.errors import Damaged, FeedquotaError, InputError
from pipeline.records import Record
from pipeline.workdir.folder import Folder

_FOLDER = "served/erasures"
_INDEX = f"{_FOLDER}/index.json"
_SCHEMA = pa.schema({"user_hash": pa.string(), "erased_at": pa.int64()})
_WORDS = [re.compile(word) for word in (r"""[^\s,;"'()]*\w""", r"[\w-]+", r"\w+")]
REDACTED = "[erased]"
_WAY_OUT = (
    "No round runs without the list of erased users. Restore its folder from a backup or, failing that, "
    "remove the folder and run `feedquota erase --restart-list` with every id that was ever erased."
)


class Overtaken(FeedquotaError):
    """Users were erased after this work began, so it may hold their clicks."""

    def __init__(self, message: str = "Users were erased while this ran. Rerun it.") -> None:
        super().__init__(message)


class _Index(Record):
    key: str
    latest: int = 0  # the instant of the latest erasure, in epoch ms
    crc32: int = 0  # of the list

    @property
    def file(self) -> str:
        return f"{_FOLDER}/{self.latest}.parquet"


@dataclass(frozen=True)
class Erased:
    """Some of the list's users."""

    key: str
    entries: pa.Table  # user_hash and erased_at
    ids: pa.Array | None = None  # the same users, if whoever asks knows them all

    @classmethod
    def supposing(cls, user_ids: Collection[str]) -> "Erased":
        """Users who are not on the list, for a dry run."""
        entries = pa.table([hashes_of("", user_ids), pa.repeat(1, len(user_ids))], schema=_SCHEMA)
        return cls("", entries, pa.array(list(user_ids), pa.string()))

    def __len__(self) -> int:
        return len(self.entries)

    def among(self, user_ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        if self.ids is not None:
            return np.asarray(pc.is_in(user_ids, self.ids))
        return self.instants_of(user_ids.to_pylist()) > 0

    def without_words(self, text: str) -> str:
        """For what a person wrote, where an id may stand between spaces or punctuation."""
        for word in _WORDS:
            text = word.sub(lambda found: REDACTED if self.instants_of([found[0]]).any() else found[0], text)
        return text

    def instants_of(self, user_ids: Iterable[str]) -> np.ndarray:
        """When each was erased, or 0."""
        places = pc.index_in(hashes_of(self.key, user_ids), self.entries["user_hash"])
        return np.asarray(self.entries["erased_at"].take(places).fill_null(0))


def hashes_of(key: str, user_ids: Iterable[str]) -> pa.Array:
    """sql/without_erased.sql computes the same."""
    keyed = (f"{key}{user_id}".encode(errors="surrogatepass") for user_id in user_ids)
    return pa.array([hashlib.sha256(text).hexdigest() for text in keyed], pa.string())


class Erasures:
    """The list as it was when this command first looked. All that the command builds obeys that list."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._seen: _Index | None = None
        self._recorded_here: dict[int, pa.Array] = {}  # ids by their instant, which spare hashing every user's

    @property
    def latest(self) -> int:
        """The instant of the latest erasure, or 0."""
        return self._index.latest

    def look_again(self) -> None:
        self._seen = self._read_index()

    def confirm(self, erased_through: int = 0) -> None:
        """Raise unless the list is as it was, and has the erasure that something is known to obey."""
        if self.latest != self._read_index().latest:
            raise Overtaken
        if erased_through > self.latest:
            raise InputError(
                f"The list in {self._folder.place(_INDEX)} is gone, or lacks an erasure that was made. {_WAY_OUT}"
            )

    def after(self, instant: int) -> Erased:
        """The users who were erased after that epoch millisecond."""
        index = self._index
        if instant >= index.latest:
            return Erased(index.key, _SCHEMA.empty_table())
        entries = self._read_list().filter(pc.field("erased_at") > instant)
        is_one_erasure = pc.min(entries["erased_at"]).as_py() == index.latest
        return Erased(index.key, entries, self._recorded_here.get(index.latest) if is_one_erasure else None)

    def verify(self) -> None:
        if self.latest:
            self._list_bytes()

    def record(self, user_ids: Collection[str], instant: int) -> None:
        """The caller keeps other erasures out meanwhile. An id that is listed already gets the later instant."""
        self.look_again()
        before, entries = self._index, self._read_list()
        if not before.latest:  # first, so that a list without an index always means a lost index
            self._folder.write_record(_INDEX, before)
        hashes, instant = hashes_of(before.key, user_ids), max(instant, before.latest + 1)
        others = entries.filter(pc.invert(pc.is_in(entries["user_hash"], hashes)))
        added = pa.table([hashes, pa.repeat(instant, len(hashes))], schema=_SCHEMA)
        sink = pa.BufferOutputStream()
        pq.write_table(pa.concat_tables([others, added]).sort_by("user_hash"), sink, compression="zstd")
        content = sink.getvalue().to_pybytes()
        index = before.changed(latest=instant, crc32=zlib.crc32(content))
        self._folder.write(index.file, content)
        self._folder.write_record(_INDEX, index)
        self._folder.delete(before.file)
        self._seen, self._recorded_here = index, {instant: pa.array(list(user_ids), pa.string())}

    @property
    def _index(self) -> _Index:
        self._seen = self._seen or self._read_index()
        return self._seen

    def _read_index(self) -> _Index:
        has_list = any(name.endswith(".parquet") for name in self._folder.names(_FOLDER))
        try:
            index = self._folder.read_record(_INDEX, _Index, _WAY_OUT)
        except Damaged as damage:  # which callers take for something that can be rebuilt
            raise InputError(str(damage)) from None
        if index is None and has_list:
            raise InputError(f"{self._folder.place(_INDEX)} is missing. {_WAY_OUT}")
        return index or _Index(key=secrets.token_hex(8))

    def _read_list(self) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(self._list_bytes())).read() if self.latest else _SCHEMA.empty_table()

    def _list_bytes(self) -> bytes:
        content = self._folder.read(self._index.file)
        if content is None or zlib.crc32(content) != self._index.crc32:
            self.confirm()
            fault = "is missing" if content is None else "does not match its checksum"
            raise InputError(f"{self._folder.place(self._index.file)} {fault}. {_WAY_OUT}")
        return content
