"""Files as they are handed to Spark, and the lines of those that are text."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F

from pipeline.config.tables import Codec
from pipeline.logs.packing import unpacked_lines
from pipeline.spark import raise_input_error
from pipeline.spark.failures import REFUSAL

# What every reader adds to a file's own columns.
MALFORMED = "_malformed"  # not null where a line of text could not be split into its fields
FILE = "_file"
ROW = "_row"  # the line's text or, in Parquet, the row's number
ADDED = (MALFORMED, FILE, ROW)

LONGEST_LINE = 10_000_000  # bytes
_TOO_LONG = f"has a line of more than {LONGEST_LINE // 10**6} MB. Save it with one row a line, or remove it."
_LINES_PER_BATCH = 1000

# Hadoop's usual local disk looks for a .crc beside each file, and takes a colon in that name for the end of a scheme.
_WITHOUT_CHECKSUMS = {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem", "fs.file.impl.disable.cache": "true"}


@dataclass(frozen=True)
class Batch:
    """Files that Spark reads at once."""

    spark: SparkSession
    uris: list[str]
    options: Mapping[str, Any]  # from the config
    codec: Codec | None = None  # if they are packed, and their names do not say so

    @property
    def globs(self) -> list[str]:
        """The files as Spark takes them."""
        return [re.sub(r"([*?\[\]{}\\])", r"\\\1", uri) for uri in self.uris]

    @property
    def spans_lines(self) -> bool:
        return self.options.get("multiline") == "true"

    def reader(self, **defaults: str) -> DataFrameReader:
        has_colon = any(re.match(r"file:.*:", uri) for uri in self.uris)
        options = defaults | spark_options(self.options) | (_WITHOUT_CHECKSUMS if has_colon else {})
        return self.spark.read.options(**options)


def spark_options(options: Mapping[str, Any]) -> dict[str, str]:
    """The config's options, but for those about a CSV file's header, which we read ourselves."""
    return {name: value for name, value in options.items() if name not in ("header", "names")}


def split_lines(head: bytes, options: Mapping[str, Any]) -> list[str]:
    """The lines at the start of a file. The last may be cut short."""
    text = head.decode(options.get("encoding", "utf-8"), errors="replace").removeprefix("\ufeff")
    return text.split(options["linesep"]) if options.get("linesep") else re.split(r"\r\n|\r|\n", text)


def read_lines(batch: Batch) -> DataFrame:
    """Read the files into FILE and ROW, without the lines that have nothing but separators."""
    path = F.col("_metadata.file_path").alias(FILE)
    if batch.codec:  # Spark picks a codec only by a file's name
        files = batch.reader().format("binaryFile").load(batch.globs).select(path, "content")
        unpack = partial(_unpack, codec=batch.codec, as_one=batch.spans_lines)
        lines = files.mapInArrow(unpack, f"{FILE} STRING, value BINARY")
    else:
        lines = batch.reader().text(batch.globs, wholetext=batch.spans_lines).select(path, "value")
    encoding = batch.options.get("encoding")
    text = F.decode(F.col("value").cast("binary"), encoding) if encoding else F.col("value").cast("string")
    lines = lines.select(FILE, text.alias(ROW))
    too_long = F.octet_length(ROW) > LONGEST_LINE
    return lines.where(F.when(too_long, refuse_file(_TOO_LONG)).otherwise(F.col(ROW).rlike(r'[^\s,;|"\[\]]')))


def _unpack(files: Iterator[pa.RecordBatch], codec: Codec, as_one: bool) -> Iterator[pa.RecordBatch]:
    for some in files:
        for uri, content in zip(some[FILE].to_pylist(), some["content"], strict=True):
            lines = unpacked_lines(content.as_buffer(), codec, LONGEST_LINE, as_one=as_one)
            try:
                while texts := [line.removeprefix(b"\xef\xbb\xbf") for line in islice(lines, _LINES_PER_BATCH)]:
                    yield pa.record_batch([pa.repeat(uri, len(texts)), pa.array(texts, pa.binary())], [FILE, "value"])
            except (pa.ArrowException, OSError):
                raise ValueError(f"{REFUSAL}{file_name(uri)} is damaged or cut short. Replace or remove it.") from None


def file_name(uri: str | None) -> str:
    """Turn Spark's spelling of a URI into the one that a user would write."""
    return re.sub("^file:/+", "/", unquote(uri or ""))


def refuse_file(fault: str) -> Column:
    return raise_input_error(F.concat(F.regexp_replace(FILE, "^file:/+", "/"), F.lit(f" {fault}")))
