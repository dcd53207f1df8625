"""Reads and writes the rows of erasures. A file's name has its checksum.

A **pack** has copies of many small erasures, which spares reading each. Nothing is lost with it.
"""

import re
import zlib
from collections.abc import Collection
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.errors import InputError
from pipeline.threads import in_threads
from pipeline.workdir.erased import SCHEMA
from pipeline.workdir.erasure_index import Erasure, ErasureIndex
from pipeline.workdir.folder import Folder

FOLDER = "served/erasures"
WAY_OUT = (
    "No round runs without the list of erased users. Restore its folder from a backup or, failing that, "
    "remove the folder and run `feedquota erase --restart-list` with every id that was ever erased."
)

_PACK = re.compile(r"([0-9a-f]{8})\.pack")
_FEWEST_TO_PACK = 100
_MOST_BYTES_TO_PACK = 8192


class ErasureFiles:
    """The list's Parquet files. None of them ever changes, so what was read or verified stays true."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._sound: set[str] = set()
        self._packs: dict[str, pa.Table | None] = {}

    def write(self, rows: pa.Table, instant: int, weight: int) -> Erasure:
        content = _as_parquet(rows)
        crc32 = zlib.crc32(content)
        erasure = Erasure(instant, weight, crc32, f"{instant}-{weight}-{crc32:08x}.parquet")
        self._folder.write(f"{FOLDER}/{erasure.file}", content)
        return erasure

    def read(self, index: ErasureIndex, erasures: Collection[Erasure]) -> pa.Table:
        packed, others = self._from_packs(index, erasures)
        tables = in_threads(self._read, others)
        return pa.concat_tables([SCHEMA.empty_table(), *packed, *tables]).combine_chunks()

    def read_inherited(self, index: ErasureIndex, after: int) -> pa.Table:
        """Read the users whom release 0.2 erased after that instant. It kept no lengths."""
        if after >= index.header.latest:
            return SCHEMA.empty_table()
        rows = self._read(*index.inherited).filter(pc.field("erased_at") > after)
        keys, lengths = pa.repeat(index.header.key, len(rows)), pa.nulls(len(rows), pa.int16())
        return pa.table([keys, rows["user_hash"], rows["erased_at"], lengths], schema=SCHEMA)

    def verify(self, index: ErasureIndex) -> None:
        _, others = self._from_packs(index, index.erasures.values())
        in_threads(self._verify, [one for one in [*others, *index.inherited] if one.file not in self._sound])

    def pack(self, index: ErasureIndex) -> None:
        """Pack the small erasures that are in no pack, once there are many."""
        _, others = self._from_packs(index, index.erasures.values())
        if len(others) < _FEWEST_TO_PACK:
            return
        for damaged in (name for name, rows in self._packs.items() if rows is None):
            self._folder.delete(f"{FOLDER}/{damaged}")
        sizes = {entry.base_name: entry.size for entry in self._folder.entries(FOLDER)}
        small = [erasure for erasure in others if sizes.get(erasure.file, 0) <= _MOST_BYTES_TO_PACK]
        if len(small) >= _FEWEST_TO_PACK:
            content = _as_parquet(pa.concat_tables(in_threads(self._read_for_pack, small)))
            self._folder.write(f"{FOLDER}/{zlib.crc32(content):08x}.pack", content)

    def _from_packs(self, index: ErasureIndex, erasures: Collection[Erasure]) -> tuple[list[pa.Table], list[Erasure]]:
        """The rows that packs have of them, and the erasures that are in none."""
        wanted = {erasure.file: erasure for erasure in erasures}
        tables = []
        for name in filter(_PACK.fullmatch, index.files if len(wanted) >= _FEWEST_TO_PACK else ()):
            if (pack := self._read_pack(name)) is not None:
                files = [file for file in pc.unique(pack["file"]).to_pylist() if wanted.pop(file, None)]
                tables.append(pack.filter(pc.is_in(pack["file"], pa.array(files, pa.string()))).drop_columns("file"))
        return tables, list(wanted.values())

    def _read_pack(self, name: str) -> pa.Table | None:
        if name not in self._packs:
            content = self._folder.read(f"{FOLDER}/{name}")
            is_sound = content is not None and name == f"{zlib.crc32(content):08x}.pack"
            self._packs[name] = pq.ParquetFile(pa.BufferReader(content)).read() if is_sound else None
        return self._packs[name]

    def _read_for_pack(self, erasure: Erasure) -> pa.Table:
        rows = self._read(erasure)
        return rows.append_column("file", pa.repeat(erasure.file, len(rows)))

    def _read(self, erasure: Erasure) -> pa.Table:
        content = self._folder.read(f"{FOLDER}/{erasure.file}")
        self._compare(erasure, None if content is None else zlib.crc32(content))
        return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)

    def _verify(self, erasure: Erasure) -> None:
        crc32 = None
        with suppress(FileNotFoundError):
            _, crc32 = self._folder.size_and_crc32(f"{FOLDER}/{erasure.file}")
        self._compare(erasure, crc32)

    def _compare(self, erasure: Erasure, crc32: int | None) -> None:
        if crc32 != erasure.crc32:
            fault = "is missing" if crc32 is None else "does not match its checksum"
            raise InputError(f"{self._folder.place(f'{FOLDER}/{erasure.file}')} {fault}. {WAY_OUT}")
        self._sound.add(erasure.file)


def _as_parquet(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    repeating = [name for name in rows.column_names if name != "user_hash"]
    pq.write_table(rows, sink, compression="zstd", use_dictionary=repeating, write_statistics=False)
    return sink.getvalue().to_pybytes()
