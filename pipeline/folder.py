"""Whole files and versioned JSON records in a folder, on any file system that pyarrow knows."""

import contextlib
import json
import secrets
from pathlib import Path
from typing import Any

from pyarrow import fs

from pipeline.errors import InputError

FORMAT = 1


def locate(location: str) -> tuple[fs.FileSystem, str]:
    """The file system and path behind a local path or a URI, which may use Hadoop's spelling of S3."""
    if "://" not in location:
        return fs.LocalFileSystem(), str(Path(location).absolute())
    return fs.FileSystem.from_uri(location.replace("s3a://", "s3://", 1))


class Folder:
    """A write is a rename, so nobody reads half a file. Subclasses decide the paths."""

    def __init__(self, location: str) -> None:
        self.files, self._root = locate(location.rstrip("/"))
        # Without a scheme, a cluster's Spark would look for a local path on its default file system.
        self.uri = location.rstrip("/") if "://" in location else f"file://{self._root}"

    def _path(self, relative: str) -> str:
        return f"{self._root}/{relative}"

    def _list(self, folder: str) -> list[str]:
        found = self.files.get_file_info(fs.FileSelector(self._path(folder), allow_not_found=True))
        return sorted(entry.base_name for entry in found if not entry.base_name.startswith("."))

    def _read(self, relative: str) -> bytes | None:
        try:
            with self.files.open_input_stream(self._path(relative)) as stream:
                return stream.read()
        except FileNotFoundError:
            return None

    def _write(self, relative: str, content: bytes) -> None:
        folder = self._path(relative).rpartition("/")[0]
        draft = f"{folder}/.{secrets.token_hex(4)}"
        self.files.create_dir(folder)
        with self.files.open_output_stream(draft) as stream:
            stream.write(content)
        self.files.move(draft, self._path(relative))

    def _delete(self, relative: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.files.delete_file(self._path(relative))

    def _read_json(self, relative: str) -> dict[str, Any] | None:
        content = self._read(relative)
        if content is None:
            return None
        record = json.loads(content)
        if record.pop("format") > FORMAT:
            raise InputError(f"{self._path(relative)} was written by a newer feedquota. Upgrade this installation.")
        return record

    def _write_json(self, relative: str, record: dict[str, Any]) -> None:
        self._write(relative, json.dumps({"format": FORMAT} | record, default=str).encode())

    def _set_json(self, relative: str, record: dict[str, Any] | None) -> None:
        if record:
            self._write_json(relative, record)
        else:
            self._delete(relative)
