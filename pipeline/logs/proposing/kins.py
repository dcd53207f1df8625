"""Files whose paths differ only in their numbers, which are taken to be of one kind."""

import glob
import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import SparkSession

from pipeline.config.tables import Format
from pipeline.logs.csv_files import CsvLayout
from pipeline.logs.formats import format_by_content
from pipeline.logs.lines import split_lines
from pipeline.logs.listing import File, Location
from pipeline.logs.orc_files import OrcLayout
from pipeline.logs.packing import Head, UnknownPacking, read_head
from pipeline.logs.parquet_files import ParquetLayout

_MOST_KINS = 200
_MOST_EMPTY_FILES = 64  # a database writes one for each slice without rows
_RUNNING_PART = re.compile(r"(?i)(?<![a-z])[0-9a-f]{4,}(?![a-z])|\d+")  # of a name: a number, a date or a random id
_DOCUMENTS = (".xlsx", ".docx", ".pptx", ".ods")  # which are zip files


@dataclass(frozen=True)
class Glimpse:
    """What a file starts with."""

    name: str
    head: Head
    format: Format | None = None
    lines: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)  # near enough, and nested ones too
    csv: CsvLayout | None = None


@dataclass(frozen=True)
class Kin:
    shape: str  # a glob
    files: list[File]
    latest: Glimpse  # of those that have rows

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def find_kins(spark: SparkSession, location: Location, files: list[File], options: dict[str, Any]) -> list[Kin]:
    """The largest first."""
    shapes = defaultdict(list)
    for file in files:
        shapes[_shape(location.below(file))].append(file)
    kins = []
    for shape, own in list(shapes.items())[-_MOST_KINS:]:
        glimpses = (glimpse(spark, location, file, options) for file in reversed(own[-_MOST_EMPTY_FILES:]))
        if latest := next(filter(None, glimpses), None):
            kins.append(Kin(shape, own, latest))
    return sorted(kins, key=lambda kin: -kin.size)


def glimpse(spark: SparkSession, location: Location, file: File, options: dict[str, Any]) -> Glimpse | None:
    """None if the file has no rows."""
    name = posixpath.basename(file.name)
    try:
        head = read_head(spark, location, file)
    except UnknownPacking:
        if not name.lower().endswith(_DOCUMENTS):
            raise
        return Glimpse(name, Head(b""))
    lines = split_lines(head.content, options)
    text = "\n".join(lines)
    if not text.strip("[] \t\n"):
        return None
    file_format = format_by_content(text.encode() if "encoding" in options else head.content)
    if file_format == "csv" or (file_format is None and "sep" in options and options["sep"] in text):
        csv = CsvLayout.with_header(lines, set(), options)
        return Glimpse(name, head, "csv", lines, list(csv.columns if csv else ()), csv)
    if file_format in ("parquet", "orc"):
        footer = (ParquetLayout if file_format == "parquet" else OrcLayout).of(location, file)
        return Glimpse(name, head, file_format, [], re.findall(r"([^<>,:]+):", str(footer.fields))) if footer else None
    key = r'"name"\s*:\s*"([^"]+)"' if file_format == "avro" else r'"([^"]+)"\s*:'
    return Glimpse(name, head, file_format, lines, re.findall(key, text))


def _shape(path: str) -> str:
    return re.sub(r"\0([-_.:+T]?\0)*", "*", glob.escape(_RUNNING_PART.sub("\0", path)))
