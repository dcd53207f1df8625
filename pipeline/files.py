"""Finds the file system behind a path or a URI."""

from pathlib import Path

from pyarrow import fs


def locate(location: str) -> tuple[fs.FileSystem, str]:
    """The file system and path behind a local path or a URI, which may use Hadoop's spelling of S3."""
    if "://" not in location:
        return fs.LocalFileSystem(), str(Path(location).absolute())
    return fs.FileSystem.from_uri(location.replace("s3a://", "s3://", 1))
