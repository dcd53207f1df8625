"""HDFS for pyarrow, through hdfs-native. It needs no JVM, and unlike libhdfs it replaces a file in one step."""

import io
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import pyarrow as pa
from hdfs_native import Client, FileStatus, WriteOptions
from pyarrow import fs

from pipeline.files.faults import Misconfigured, Unreachable

_COPY_BYTES = 1 << 23
_DEFAULT_PORT = 8020  # of a name node


@contextmanager
def _os_errors() -> Iterator[None]:
    """hdfs-native raises RuntimeError for most of what a name node refuses, with the Java trace in the message."""
    try:
        yield
    except RuntimeError as error:
        said = re.match(r'RPCError\("[^"]*", "(.*?)(\\n|"\)$)', str(error))
        kind = Misconfigured if "AccessControlException" in str(error) else Unreachable
        raise kind(said[1].replace('\\"', '"') if said else str(error)) from None


class _Reader(io.RawIOBase):
    """A file whose failures to read are known as those of HDFS, and not as damage to what is in it."""

    def __init__(self, file: io.RawIOBase) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return self._file.tell()

    def read(self, size: int = -1) -> bytes | None:
        try:
            return self._file.read(size)
        except (RuntimeError, OSError) as error:
            raise Unreachable(f"HDFS did not deliver a block: {error}") from None


class Hdfs(fs.FileSystemHandler):
    def __init__(self, url: str) -> None:
        """A URL without a name node means fs.defaultFS in HADOOP_CONF_DIR."""
        self._url = url

    def __reduce__(self) -> tuple[type["Hdfs"], tuple[str]]:
        """An executor opens connections of its own."""
        return Hdfs, (self._url,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hdfs) and other._url == self._url

    @cached_property
    def _client(self) -> Client:
        if self._url.endswith("://"):
            return Client(None)
        try:
            return Client(self._url)
        except RuntimeError as error:
            if "No NameNode hosts found" not in str(error):
                raise
        # As in Hadoop, a name without a port is a name service if one is configured, and otherwise a host.
        return Client(f"{self._url}:{_DEFAULT_PORT}")

    def get_type_name(self) -> str:
        return "hdfs-native"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return list(map(self._info_of, paths))

    @_os_errors()
    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        try:
            return list(map(_info, self._client.list_status(selector.base_dir, selector.recursive)))
        except FileNotFoundError:
            if selector.allow_not_found:
                return []
            raise

    @_os_errors()
    def create_dir(self, path: str, recursive: bool) -> None:
        self._client.mkdirs(path, create_parent=recursive)

    def delete_dir(self, path: str) -> None:
        self._delete(path, recursive=True)

    def delete_file(self, path: str) -> None:
        self._delete(path, recursive=False)

    def delete_dir_contents(self, path: str, missing_dir_ok: bool = False) -> None:
        for entry in self.get_file_info_selector(fs.FileSelector(path, allow_not_found=missing_dir_ok)):
            self._delete(entry.path, recursive=True)

    def delete_root_dir_contents(self) -> None:
        raise PermissionError("feedquota does not empty a file system")

    @_os_errors()
    def move(self, src: str, dest: str) -> None:
        self._client.rename(src, dest, overwrite=True)

    def copy_file(self, src: str, dest: str) -> None:
        with self.open_input_stream(src) as original, self.open_output_stream(dest, None) as copy, _os_errors():
            shutil.copyfileobj(original, copy, _COPY_BYTES)

    @_os_errors()
    def open_input_file(self, path: str) -> pa.NativeFile:
        return pa.PythonFile(_Reader(self._client.read(path)), mode="r")

    def open_input_stream(self, path: str) -> pa.NativeFile:
        return self.open_input_file(path)

    @_os_errors()
    def open_output_stream(self, path: str, metadata: Any) -> pa.NativeFile:
        return pa.PythonFile(self._client.create(path, WriteOptions(overwrite=True)), mode="w")

    @_os_errors()
    def open_append_stream(self, path: str, metadata: Any) -> pa.NativeFile:
        return pa.PythonFile(self._client.append(path), mode="w")

    @_os_errors()
    def _info_of(self, path: str) -> fs.FileInfo:
        try:
            return _info(self._client.get_file_info(path))
        except FileNotFoundError:
            return fs.FileInfo(path, fs.FileType.NotFound)

    @_os_errors()
    def _delete(self, path: str, *, recursive: bool) -> None:
        if not self._client.delete(path, recursive):
            raise FileNotFoundError(path)


def _info(status: FileStatus) -> fs.FileInfo:
    kind, size = (fs.FileType.Directory, None) if status.isdir else (fs.FileType.File, status.length)
    return fs.FileInfo(status.path, kind, size=size, mtime_ns=status.modification_time * 10**6)
