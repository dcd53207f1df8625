"""Reads Parquet, CSV and JSON Lines files as their owners saved them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline.config.clicks import normalise_name
from pipeline.errors import InputError
from pipeline.logs.csv_files import CsvLayout
from pipeline.logs.json_files import find_keys, read_json, refuse_other_text
from pipeline.logs.lines import FILE, first_lines
from pipeline.logs.listing import File, Location
from pipeline.logs.parquet_files import ParquetLayout
from pipeline.logs.partitions import folder_value, folders_of

_FORMATS = {"parquet": "parquet", "pq": "parquet", "csv": "csv", "tsv": "csv", "txt": "csv"}
_FORMATS |= {"json": "json", "jsonl": "json", "ndjson": "json"}
# What may follow the format in a name: a codec, and the number or date of a rotated file.
_LATER_ENDING = re.compile(r"gz|gzip|bz2|zstd?|snappy|lz4|deflate|zip|xz|7z|lzo|br|log|done|completed|[\d_:t-]+")

_Layout = CsvLayout | ParquetLayout | Literal["json"]


@dataclass(frozen=True)
class Scan:
    """Files that are alike, as one table. Each NAME=VALUE folder is a column, for rows that lack their own."""

    table: DataFrame
    name: str  # of its first file


class FileReader:
    """Reads files into scans. The `wanted` columns show which line of a CSV file is its header."""

    def __init__(
        self, spark: SparkSession, location: Location, wanted: Collection[str] = (), file_format: str | None = None
    ) -> None:
        self._spark, self._location, self._format = spark, location, file_format
        self._wanted = {normalise_name(name) for path in wanted for name in (path, path.partition(".")[0])}
        self._layouts: dict[File, _Layout | None] = {}
        self._json_keys: set[str] = set()
        self._searched_for_keys: set[str] = set()

    def read(self, files: list[File]) -> Iterator[Scan]:
        unknown = [file for file in files if file not in self._layouts]
        with ThreadPoolExecutor(16) as pool:
            self._layouts.update(zip(unknown, pool.map(self._layout, unknown), strict=True))
        alike = defaultdict(list)
        for file in files:
            if layout := self._layouts[file]:
                alike[layout, tuple(folders_of(file.uri))].append(file)
        for (layout, folders), group in alike.items():
            uris = [re.sub(r"([*?\[\]{}\\])", r"\\\1", file.uri) for file in group]  # Spark takes each as a glob
            table = self._read_json(uris) if layout == "json" else layout.read(self._spark, uris)
            own = set() if layout == "json" else set(map(normalise_name, table.columns))  # a JSON line may lack a key
            added = [folder_value(F.col(FILE), name).alias(name) for name in folders if normalise_name(name) not in own]
            yield Scan(table.select("*", *added), group[0].name)

    def _read_json(self, uris: list[str]) -> DataFrame:
        if unsearched := sorted(set(uris) - self._searched_for_keys):
            self._json_keys.update(find_keys(self._spark, unsearched, self._location.name))
            self._searched_for_keys.update(unsearched)
        return read_json(self._spark, uris, sorted(self._json_keys))

    def _layout(self, file: File) -> _Layout | None:
        """How to read the file, or None if it is empty once unpacked."""
        name = file.name
        file_format = self._format or _format_by_name(name)
        if file_format == "parquet":
            return ParquetLayout.of(self._location, file)
        lines = first_lines(self._spark, self._location, file)
        if not "".join(lines).strip("[] \t") and len(lines) < 100:  # more may be only the start of the file
            return None
        if file_format == "csv":
            return CsvLayout.of(name, lines, self._wanted)
        refuse_other_text(name, lines)
        return "json"


def _format_by_name(path: str) -> str:
    for ending in reversed(path.rpartition("/")[2].lower().split(".")[1:]):
        if ending in _FORMATS:
            return _FORMATS[ending]
        if not _LATER_ENDING.fullmatch(ending):
            break
    raise InputError(
        f"{path}: the name does not say whether this is Parquet, CSV or JSON Lines. "
        "Move the file away, or set clicks.format (or that of [impressions])."
    )
