"""The lines of text files: the first few on the driver, and all of them through Spark."""

import posixpath
import re
from urllib.parse import unquote

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline.errors import InputError
from pipeline.files.diagnosis import unreadable
from pipeline.logs.listing import File, Location
from pipeline.spark import raise_input_error
from pipeline.spark.storage import storage_fault

# What every reader adds to a file's own columns.
MALFORMED = "_malformed"  # not null where a line of text could not be split into its fields
FILE = "_file"
ROW = "_row"  # the line's text or, in Parquet, the row's number
ADDED = (MALFORMED, FILE, ROW)

LONGEST_LINE = 10_000_000  # bytes
_TOO_LONG = f"has a line of more than {LONGEST_LINE // 10**6} MB. Save it with one row a line, or remove it."
_HEAD_BYTES = 1 << 16

# Each way of packing, by its first bytes, with the endings under which Spark unpacks it.
_PACKINGS = {
    b"\x1f\x8b": ("gzip", (".gz", ".gzip")),
    b"BZh91AY": ("bzip2", (".bz2",)),
    b"\x28\xb5\x2f\xfd": ("Zstandard", (".zst", ".zstd")),
    b"PK\x03\x04": ("zip", ()),
    b"\x04\x22\x4d\x18": ("the lz4 command", ()),
    b"\xff\x06\x00\x00sNaPpY": ("framed Snappy", ()),
    b"\xfd7zXZ": ("xz", ()),
    b"7z\xbc\xaf": ("7-Zip", ()),
    b"\x89LZO": ("lzop", ()),
}
_ARROW_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
_HADOOP_CODECS = (".snappy", ".lz4", ".deflate")


def first_lines(spark: SparkSession, location: Location, file: File) -> list[str]:
    """The lines at the start of a file, unpacked. The last may be cut short."""
    path, name = location.path_of(file), file.name
    try:
        with location.file_system.open_input_stream(path, compression=None) as stream:
            head = stream.read(_HEAD_BYTES)
        for start, (packing, endings) in _PACKINGS.items():
            if head.startswith(start) and not path.endswith(endings):
                way_out = f"End its name in {endings[0]}" if endings else "Unpack it, or pack it with gzip"
                raise InputError(f"{name} is packed with {packing}, and Spark cannot read it so. {way_out}.")
        if path.endswith(_HADOOP_CODECS):
            head = _head_through_hadoop(spark, file, head)
        elif codec := _ARROW_CODECS.get(posixpath.splitext(path)[1]):
            with location.file_system.open_input_stream(path, compression=codec) as stream:
                head = stream.read(_HEAD_BYTES)
    except (pa.ArrowException, OSError) as error:
        raise unreadable(name, error) from error
    return re.split(r"\r\n|\r|\n", head.decode("utf-8-sig", errors="replace"))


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
        return bytes(stream.readNBytes(_HEAD_BYTES))
    except (Py4JJavaError, PySparkException) as error:
        raise storage_fault(str(error)) or not_hadoop from error
    finally:
        stream.close()


def read_lines(spark: SparkSession, uris: list[str]) -> DataFrame:
    """Read the files into FILE and ROW, without the lines that have nothing but separators."""
    lines = spark.read.text(uris).select(F.col("_metadata.file_path").alias(FILE), F.col("value").alias(ROW))
    too_long = F.octet_length(ROW) > LONGEST_LINE
    return lines.where(F.when(too_long, refuse_file(_TOO_LONG)).otherwise(F.col(ROW).rlike(r'[^\s,;|"\[\]]')))


def file_name(uri: str | None) -> str:
    """Turn Spark's spelling of a URI into the one that a user would write."""
    return re.sub("^file:/+", "/", unquote(uri or ""))


def refuse_file(fault: str) -> Column:
    return raise_input_error(F.concat(F.regexp_replace(FILE, "^file:/+", "/"), F.lit(f" {fault}")))
