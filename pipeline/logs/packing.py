"""Compressed files: how a file is packed, and its first bytes once it is unpacked."""

import io
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from pipeline.config.tables import Codec
from pipeline.errors import InputError
from pipeline.files.diagnosis import unreadable
from pipeline.logs.listing import File, Location
from pipeline.spark.storage import storage_fault

HEAD_BYTES = 1 << 16


class _Packing(NamedTuple):
    name: str
    codec: Codec | None = None  # None if we cannot unpack it
    endings: tuple[str, ...] = ()  # under which Spark unpacks it


# By their first bytes.
_PACKINGS = {
    b"\x1f\x8b": _Packing("gzip", "gzip", (".gz", ".gzip")),
    **{b"BZh%d1AY" % level: _Packing("bzip2", "bzip2", (".bz2",)) for level in range(1, 10)},
    b"\x28\xb5\x2f\xfd": _Packing("Zstandard", "zstd", (".zst", ".zstd")),
    b"\x04\x22\x4d\x18": _Packing("the lz4 command", "lz4"),
    b"PK\x03\x04": _Packing("zip"),
    b"\xff\x06\x00\x00sNaPpY": _Packing("framed Snappy"),
    b"\xfd7zXZ": _Packing("xz"),
    b"7z\xbc\xaf": _Packing("7-Zip"),
    b"\x89LZO": _Packing("lzop"),
}
_ARROW_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
_HADOOP_CODECS = (".snappy", ".lz4", ".deflate")


@dataclass(frozen=True)
class Head:
    """The start of a file, unpacked."""

    content: bytes
    codec: Codec | None = None  # if it is packed, and Spark cannot tell that by its name


class UnknownPacking(InputError):
    """A file is packed in a way that neither we nor Spark can unpack."""


def read_head(spark: SparkSession, location: Location, file: File) -> Head:
    path = location.path_of(file)

    def first_bytes(codec: str | None) -> bytes:
        with location.file_system.open_input_stream(path, compression=codec) as stream:
            return stream.read(HEAD_BYTES)

    try:
        stored = first_bytes(None)
        packing = next((packing for start, packing in _PACKINGS.items() if stored.startswith(start)), None)
        if packing and not path.endswith(packing.endings):
            if packing.codec is None:
                raise UnknownPacking(
                    f"{file.name} is packed with {packing.name}, which Spark cannot read. "
                    "Unpack it, or have it written with gzip."
                )
            return Head(first_bytes(_in_arrow(packing.codec)), packing.codec)
        if path.endswith(_HADOOP_CODECS):
            return Head(_head_through_hadoop(spark, file, stored))
        codec = _ARROW_CODECS.get(posixpath.splitext(path)[1])
        return Head(first_bytes(codec) if codec else stored)
    except (pa.ArrowException, OSError) as error:
        raise unreadable(file.name, error) from error


def unpacked_lines(content: pa.Buffer, codec: Codec, longest: int, *, as_one: bool) -> Iterator[bytes]:
    """A packed file's lines, or all its text `as_one` line. A line that is too long is cut just past `longest`."""
    with io.BufferedReader(pa.input_stream(content, compression=_in_arrow(codec))) as stream:
        while text := (stream.read if as_one else stream.readline)(longest + 1):
            yield from [text] if as_one else text.splitlines()


def _in_arrow(codec: Codec) -> str:
    return "bz2" if codec == "bzip2" else codec


def _head_through_hadoop(spark: SparkSession, file: File, packed: bytes) -> bytes:
    """Have Hadoop unpack the start of a file. It frames these codecs in blocks, which each begin with their sizes."""
    not_hadoop = OSError("it is not packed as Spark and Hadoop pack such files")
    # Hadoop would set aside however much memory another tool's first bytes seem to ask for.
    if not file.uri.endswith(".deflate") and int.from_bytes(packed[4:8]) > file.size:
        raise not_hadoop
    hadoop = spark._jvm.org.apache.hadoop  # type: ignore[union-attr]
    conf = spark._jsparkSession.sessionState().newHadoopConf()
    path = hadoop.fs.Path(file.uri)
    codec = hadoop.io.compress.CompressionCodecFactory(conf).getCodec(path)
    stream = codec.createInputStream(path.getFileSystem(conf).open(path))
    try:
        return bytes(stream.readNBytes(HEAD_BYTES))
    except (Py4JJavaError, PySparkException) as error:
        raise storage_fault(str(error)) or not_hadoop from error
    finally:
        stream.close()
