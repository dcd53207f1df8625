"""Whole files and versioned JSON records in a folder, on any file system that pyarrow knows."""

import contextlib
import logging
import os
import re
import secrets
from typing import Any

from pyarrow import fs
from pydantic import BaseModel

from pipeline.errors import Damaged
from pipeline.files import locate
from pipeline.records import Stored, parse_record, with_checksum

_log = logging.getLogger(__name__)

FORMAT = 1
_DELETE_TRIES = 5


def is_plain_name(name: str) -> bool:
    """Whether a name that a user typed stays inside its folder."""
    return bool(re.fullmatch(r"[A-Za-z0-9][\w.-]*", name))


class Folder:
    """A write is synced and then renamed, so nobody reads half a file, even after a power cut."""

    def __init__(self, location: str) -> None:
        self.files, self._root = locate(location.rstrip("/"))
        # Without a scheme, a cluster's Spark would look for a local path on its default file system.
        self.uri = location.rstrip("/") if "://" in location else f"file://{self._root}"
        self.location = self.uri.removeprefix("file://")  # as a user would write it
        self._warned: set[str] = set()

    def path(self, relative: str) -> str:
        return f"{self._root}/{relative}"

    def place(self, relative: str) -> str:
        """For messages."""
        return f"{self.location}/{relative}"

    def entries(self, folder: str, *, recursive: bool = False) -> list[fs.FileInfo]:
        return self.files.get_file_info(fs.FileSelector(self.path(folder), allow_not_found=True, recursive=recursive))

    def has(self, relative: str) -> bool:
        return self.files.get_file_info(self.path(relative)).type != fs.FileType.NotFound

    def names(self, folder: str) -> list[str]:
        return sorted(entry.base_name for entry in self.entries(folder) if not entry.base_name.startswith("."))

    def read(self, relative: str) -> bytes | None:
        try:
            with self.files.open_input_stream(self.path(relative)) as stream:
                return stream.read()
        except FileNotFoundError:
            return None

    def write(self, relative: str, content: bytes) -> None:
        folder = self.path(relative).rpartition("/")[0]
        draft = f"{folder}/.{secrets.token_hex(4)}"
        try:
            self.files.create_dir(folder)
            with self.files.open_output_stream(draft) as stream:
                stream.write(content)
            self.sync(draft)
            self.files.move(draft, self.path(relative))
            self.sync(folder)
        except OSError as error:
            with contextlib.suppress(OSError):
                self.files.delete_file(draft)
            cause = os.strerror(error.errno) if error.errno else error
            raise OSError(f"Cannot write {self.place(relative)}: {cause}") from error

    def sync(self, path: str) -> None:
        """Other file systems have stored a file by the time that it is closed."""
        if isinstance(self.files, fs.LocalFileSystem):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def delete(self, relative: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.files.delete_file(self.path(relative))

    def delete_folder(self, relative: str) -> None:
        """Another process may be writing or deleting in it, which makes a try stop halfway."""
        for tries_left in reversed(range(_DELETE_TRIES)):
            try:
                self.files.delete_dir(self.path(relative))
                return
            except OSError:
                if not self.has(relative):
                    return
                if not tries_left:
                    raise

    def delete_older(self, folder: str, before: float) -> None:
        """The files last written before that epoch second, but never the newest."""
        for file in sorted(self.entries(folder), key=lambda file: file.mtime)[:-1]:
            if file.mtime.timestamp() < before:
                self.delete(f"{folder}/{file.base_name}")

    def read_record(
        self, relative: str, kind: type[Stored], way_out: str = "Restore or remove it.", **unstored: Any
    ) -> Stored | None:
        content = self.read(relative)
        if content is None:
            return None
        return parse_record(kind, content, self.place(relative), FORMAT, way_out, **unstored)

    def read_if_sound(self, relative: str, kind: type[Stored], **unstored: Any) -> Stored | None:
        """For a record that can be made again, or done without."""
        try:
            return self.read_record(relative, kind, **unstored)
        except Damaged as damage:
            self.pass_over(damage.fault)
            return None

    def pass_over(self, fault: str) -> None:
        if fault not in self._warned:
            self._warned.add(fault)
            _log.warning("Warning: %s. Going on without it.", fault)

    def write_record(self, relative: str, record: BaseModel) -> None:
        self.write(relative, with_checksum({"format": FORMAT} | record.model_dump(mode="json")))
