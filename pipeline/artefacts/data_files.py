"""An artefact's Parquet files, and the proof that they are the ones that its manifest describes."""

import re
import zlib
from functools import partial

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from pipeline.artefacts.manifests import Artefact, DataFile
from pipeline.errors import Damaged
from pipeline.threads import in_threads
from pipeline.workdir.folder import Folder

_HIDDEN = re.compile(r"(^|/)[._]")  # from Spark too


class DataFiles:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def stored_in(self, attempt_folder: str) -> list[str]:
        names = self._sizes_in(attempt_folder)
        return sorted(name for name in names if name.endswith(".parquet") and not _HIDDEN.search(name))

    def names(self, artefact: Artefact) -> list[str]:
        return self.stored_in(artefact.folder) if artefact.files is None else [file.path for file in artefact.files]

    def uri(self, artefact: Artefact) -> str:
        """Where Spark finds its own files. A delta's are not all its rows: `tables.py` reads them all."""
        return f"{self._folder.uri}/{artefact.folder}"

    def count_rows(self, artefact: Artefact) -> int:
        return sum(self._rows_in(f"{artefact.folder}/{name}") for name in self.names(artefact))

    def seal(self, attempt_folder: str) -> list[DataFile]:
        """Describe the files that were written there, and delete what their writer left beside them."""
        self._folder.delete_folder(f"{attempt_folder}/_temporary")
        for name in self._sizes_in(attempt_folder):
            if name.endswith(".crc"):  # Hadoop would blame a sound file for a damaged one of these
                self._folder.delete(f"{attempt_folder}/{name}")
        return in_threads(partial(self._describe, attempt_folder), self.stored_in(attempt_folder))

    def verify(self, artefact: Artefact, *, strays_matter: bool = True) -> list[DataFile]:
        """Prove the files, and return them. Spark would read a stray one. Release 0.1's are described as they are."""
        stored = self.stored_in(artefact.folder)
        if artefact.files is None:
            files = in_threads(partial(self._decode_and_describe, artefact), stored)
            if (rows := sum(file.rows for file in files)) != artefact.users:
                raise self._damage(artefact, "", f"holds {rows:,} of its {artefact.users:,} users")
            return files
        strays = sorted(set(stored).difference(self.names(artefact)))
        if strays and strays_matter:
            raise self._damage(artefact, strays[0], "is not in the manifest")
        in_threads(partial(self._verify_file, artefact), artefact.files)
        return artefact.files

    def has_all_files(self, artefact: Artefact) -> bool:
        """Whether each is there with its size, which takes one listing."""
        sizes = self._sizes_in(artefact.folder)
        if artefact.files is None:
            return bool(self.stored_in(artefact.folder))
        return all(sizes.get(file.path) == file.size for file in artefact.files)

    def read(self, artefact: Artefact, name: str, columns: list[str] | None = None) -> pa.Table:
        """Read one file, and check the very bytes that are decoded."""
        content = self._folder.read(f"{artefact.folder}/{name}")
        if content is None:
            raise self._damage(artefact, name, "is missing")
        for file in artefact.files or []:
            if file.path == name:
                self._compare(artefact, file, len(content), zlib.crc32(content))
        return pq.ParquetFile(pa.BufferReader(content)).read(columns)

    def dataset(self, artefact: Artefact) -> ds.Dataset:
        paths = [self._folder.path(f"{artefact.folder}/{name}") for name in self.names(artefact)]
        return ds.dataset(paths, filesystem=self._folder.files)

    def _sizes_in(self, attempt_folder: str) -> dict[str, int]:
        root = self._folder.path(f"{attempt_folder}/")
        entries = self._folder.entries(attempt_folder, recursive=True)
        return {entry.path.removeprefix(root): entry.size for entry in entries if entry.is_file}

    def _describe(self, attempt_folder: str, name: str) -> DataFile:
        size, crc32 = self._folder.size_and_crc32(f"{attempt_folder}/{name}")
        return DataFile(path=name, size=size, rows=self._rows_in(f"{attempt_folder}/{name}"), crc32=crc32)

    def _rows_in(self, file: str) -> int:
        return pq.read_metadata(self._folder.path(file), filesystem=self._folder.files).num_rows

    def _verify_file(self, artefact: Artefact, file: DataFile) -> None:
        try:
            self._compare(artefact, file, *self._folder.size_and_crc32(f"{artefact.folder}/{file.path}"))
        except FileNotFoundError:
            raise self._damage(artefact, file.path, "is missing") from None

    def _compare(self, artefact: Artefact, file: DataFile, size: int, crc32: int) -> None:
        if size != file.size:
            raise self._damage(artefact, file.path, f"has {size:,} bytes, not {file.size:,}")
        if crc32 != file.crc32:
            raise self._damage(artefact, file.path, "does not match its checksum")

    def _decode_and_describe(self, artefact: Artefact, name: str) -> DataFile:
        """Prove a file of release 0.1. Its manifest has no checksums, but Spark gave each of its pages one."""
        content = self._folder.read(f"{artefact.folder}/{name}") or b""  # apart, since a failed read is no damage
        try:
            with pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True) as file:
                if artefact.columns <= set(file.schema_arrow.names):
                    rows = sum(map(len, file.iter_batches()))
                    return DataFile(path=name, size=len(content), rows=rows, crc32=zlib.crc32(content))
                cause = "a column is missing"
        except (OSError, ValueError, pa.ArrowException) as error:
            cause = str(error).strip().rstrip(".")
        raise self._damage(artefact, name, f"cannot be read ({cause})")

    def _damage(self, artefact: Artefact, name: str, fault: str) -> Damaged:
        backfill = f"`feedquota backfill --from {artefact.day} --to {artefact.day}`"
        way_out = f"Restore it, or run {backfill} with the clicks, config and bundle that it was made with."
        if not artefact.ends_day:
            way_out = "Only a backup brings it back. To serve a new version without it, run `feedquota refresh`."
        if artefact.kind == "transitions":  # what was served then cannot be served again
            way_out = f"Restore it, or remove {self._folder.place(artefact.ref)} to learn without that day."
        return Damaged(f"{self._folder.place(f'{artefact.folder}/{name}')} {fault}", way_out)
