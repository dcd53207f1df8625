"""Finds the file system behind a path or a URI."""

import re
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from pipeline.errors import InputError, Unreachable
from pipeline.files import s3
from pipeline.files.spelling import normalise_location


def locate(location: str) -> tuple[fs.FileSystem, str]:
    """The file system and path behind a local path or a URI, once it has proved to be within reach."""
    files, path = locate_unchecked(location)
    confirm_access(location, files, path)
    return files, path


def locate_unchecked(location: str) -> tuple[fs.FileSystem, str]:
    _require_normalised(location)
    if "://" not in location:
        return fs.LocalFileSystem(), str(Path(location).absolute())
    scheme, _, rest = location.partition("://")
    if scheme in s3.SCHEMES:
        return s3.locate(rest)
    if scheme in ("hdfs", "viewfs"):
        return _locate_on_hdfs(scheme, rest)
    try:
        return fs.FileSystem.from_uri(location)
    except pa.ArrowException:  # whose message repeats the URI, with any password in it
        raise InputError(
            f"Cannot open this {scheme}:// location without Spark. Use a local path, s3://, s3a:// or hdfs://, "
            "or mount that storage and give the mount's path."
        ) from None


def is_object_store(files: fs.FileSystem) -> bool:
    """True for storage that has no folders and no rename, but where an upload appears whole or not at all."""
    return files.type_name in ("s3", "gcs", "abfs")


def confirm_access(location: str, files: fs.FileSystem, path: str) -> None:
    """Raise an OSError that says what is wrong, where a missing file might otherwise be taken for the answer."""
    if files.type_name == "s3":
        s3.confirm_access(files, path)
    elif files.type_name != "local":
        try:
            files.get_file_info(path)
        except OSError as error:
            shown = _without_secrets(location)
            raise Unreachable(f"Cannot reach {shown}: {error}. Check the address, and that the server is up.") from None


def _require_normalised(location: str) -> None:
    """Refuse other spellings: callers tell a URI from a local path by its "://", and hand it to Spark as it is."""
    try:
        spelling = normalise_location(location)
    except ValueError as error:
        raise InputError(f"{error}.") from None
    if spelling != location:
        raise InputError(f"Write {_without_secrets(spelling)}, and not {_without_secrets(location)}.")


def _without_secrets(location: str) -> str:
    return re.sub("//.*@", "//", location.partition("?")[0])


def _locate_on_hdfs(scheme: str, rest: str) -> tuple[fs.FileSystem, str]:
    # Not pyarrow's libhdfs in its place: that deletes a file before it replaces it, so a kill would lose a record.
    if not find_spec("hdfs_native"):
        raise InputError(f'{scheme}:// needs the extra feedquota[hdfs]. Run `pip install ".[hdfs]"` on every host.')
    from pipeline.files.hdfs import Hdfs

    namenode, _, path = rest.partition("/")
    return fs.PyFileSystem(Hdfs(f"{scheme}://{namenode}")), f"/{path}"
