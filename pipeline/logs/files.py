"""Reads Parquet, CSV and JSON Lines files as their owners saved them."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from itertools import takewhile

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from pipeline.config.clicks import plain_name
from pipeline.errors import InputError
from pipeline.files import locate

MALFORMED = "_malformed"  # not null where a line of text could not be split into its fields
FILE = "_file"
ROW = "_row"  # the line's text or, in Parquet, the row's number
ADDED = (MALFORMED, FILE, ROW)

_FORMATS = {"parquet": "parquet", "pq": "parquet", "csv": "csv", "tsv": "csv", "txt": "csv"}
_FORMATS |= {"json": "json", "jsonl": "json", "ndjson": "json"}
_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class File:
    uri: str
    size: int
    modified: int


@dataclass(frozen=True)
class _Layout:
    """Files that share a layout can be read in one scan."""

    format: str
    columns: tuple[str, ...]
    types: tuple[pa.DataType, ...] = ()
    separator: str = ""
    heading: tuple[str, ...] = ()  # the header and the title lines above it


def list_files(location: str, pattern: str = "*") -> list[File]:
    """The file at `location`, or those below it, less what Spark and Hive treat as hidden."""
    files, path = locate(location.rstrip("/"))
    top = files.get_file_info(path)
    if top.type == fs.FileType.NotFound:
        raise InputError(f"{location} does not exist. Check the path.")
    base = location.rstrip("/") if "://" in location else f"file://{path}"
    found = [top] if top.is_file else files.get_file_info(fs.FileSelector(path, recursive=True))
    below = {info.path.removeprefix(path): info for info in found if info.is_file and info.size}
    return [
        File(base + name, info.size, info.mtime_ns)
        for name, info in sorted(below.items())
        if not re.search(r"/[._]", name)
        and (fnmatch(name, f"/{pattern}") or fnmatch(name, f"/{pattern}/*") or not name)
    ]


def read_files(
    spark: SparkSession, files: list[File], root: str, wanted: Collection[str] = (), file_format: str | None = None
) -> list[DataFrame]:
    """One table for each layout among `files`. `wanted` columns show which line of a CSV file is its header."""
    with ThreadPoolExecutor(16) as pool:
        layouts = list(pool.map(partial(_layout, root=root, wanted=wanted, file_format=file_format), files))
    groups = defaultdict(list)
    for file, layout in zip(files, layouts, strict=True):
        # Spark takes every path as a glob.
        groups[layout].append(re.sub(r"([*?\[\]{}\\])", r"\\\1", file.uri))
    return [
        _read_parquet(spark, layout, uris) if layout.format == "parquet" else _read_text(spark, layout, uris)
        for layout, uris in groups.items()
    ]


def _layout(file: File, root: str, wanted: Collection[str], file_format: str | None) -> _Layout:
    files, path = locate(root.rstrip("/"))
    path += file.uri.removeprefix(root.rstrip("/") if "://" in root else f"file://{path}")
    endings = path.rpartition("/")[2].lower().split(".")[1:]
    file_format = file_format or next((_FORMATS[ending] for ending in endings[::-1] if ending in _FORMATS), None)
    if file_format is None:
        raise InputError(
            f"{path}: the name does not say whether this is Parquet, CSV or JSON Lines. "
            "Move the file away, or set clicks.format."
        )
    try:
        if file_format == "parquet":
            stored = pq.read_metadata(path, filesystem=files).schema
            # INT96 is an instant, which Arrow would present as a time without a zone.
            int96 = {column.name for column in stored if column.physical_type == "INT96"}
            schema = stored.to_arrow_schema()
            types = tuple(pa.timestamp("us", "UTC") if field.name in int96 else field.type for field in schema)
            return _Layout("parquet", tuple(schema.names), types)
        with files.open_input_stream(path) as stream:
            head = stream.read(_HEAD_BYTES)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}. Repair or remove the file.") from error
    lines = re.split(r"\r\n|\r|\n", head.decode("utf-8-sig", errors="replace"))
    layout = _json_layout(lines) if file_format == "json" else _csv_layout(lines, wanted)
    if layout is None:
        expected = "one JSON object a line" if file_format == "json" else "a header row"
        raise InputError(f"{path} does not start with {expected} in UTF-8. Save it that way, or remove it.")
    return layout


def _json_layout(lines: list[str]) -> _Layout | None:
    keys: set[str] = set()
    for line in lines:
        try:
            keys.update(json.loads(line).keys())
        except (ValueError, AttributeError):
            continue  # Spark counts it as a bad row
    return _Layout("json", tuple(sorted(keys))) if keys else None


def _csv_layout(lines: list[str], wanted: Collection[str]) -> _Layout | None:
    """The header is the first line that names the most wanted columns and, after that, has the most fields."""
    best, layout = (0, 1), None
    for number, line in enumerate(takewhile(lambda line: "\0" not in line, lines[:30])):
        for separator in _SEPARATORS:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = {plain_name(field) for field in fields} - {""}
            rank = len(names.intersection(wanted)), sum(not name[0].isdigit() for name in names)
            if rank > best:
                best = rank
                layout = _Layout("csv", tuple(fields), separator=separator, heading=tuple(lines[: number + 1]))
    return layout


def _read_parquet(spark: SparkSession, layout: _Layout, uris: list[str]) -> DataFrame:
    table = spark.read.parquet(*uris).withColumns(
        {FILE: F.col("_metadata.file_path"), ROW: F.col("_metadata.row_index") + 1}
    )
    for name, kind in zip(layout.columns, layout.types, strict=True):
        if pa.types.is_timestamp(kind) and kind.unit == "ns":
            # Spark reads nanoseconds as a bare number, forgetting whether they were UTC or wall-clock time.
            time = F.timestamp_micros(F.call_function("div", table[f"`{name}`"], F.lit(1000)))
            wall_clock = F.convert_timezone(F.current_timezone(), F.lit("UTC"), time.cast("timestamp_ntz"))
            table = table.withColumn(name, time if kind.tz else wall_clock)
    return table


def _read_text(spark: SparkSession, layout: _Layout, uris: list[str]) -> DataFrame:
    """Every field stays text, so that the user 007 does not become 7."""
    names = [f"_{place}" for place in range(len(layout.columns))] if layout.format == "csv" else layout.columns
    schema = StructType([StructField(name, StringType()) for name in (*names, MALFORMED)])
    options = {"columnNameOfCorruptRecord": MALFORMED}
    line = F.col("value")
    if layout.format == "json":
        fields = F.from_json(line, schema, options)
    else:
        options |= {"sep": layout.separator, "escape": '"'}
        options |= {"ignoreLeadingWhiteSpace": "true", "ignoreTrailingWhiteSpace": "true"}
        fields = F.from_csv(line, schema.simpleString(), options)
    lines = spark.read.text(uris).where(line.rlike(r'[^\s,;|"]') & ~line.isin(*layout.heading))
    # Exploding keeps Spark from parsing the line again for each field.
    table = lines.select(F.inline(F.array(fields)), F.col("_metadata.file_path"), line)
    return table.toDF(*layout.columns, *ADDED)
