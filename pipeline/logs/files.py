"""Reads files of any format as their owners saved them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline.config.clicks import normalise_name
from pipeline.config.tables import Codec, Format, TableSettings
from pipeline.errors import InputError
from pipeline.logs.avro_files import AvroLayout
from pipeline.logs.csv_files import CsvLayout
from pipeline.logs.formats import format_by_content, format_by_name
from pipeline.logs.json_files import JsonLayout, refuse_other_text
from pipeline.logs.lines import FILE, Batch, split_lines
from pipeline.logs.listing import File, Location
from pipeline.logs.orc_files import OrcLayout
from pipeline.logs.packing import Head, UnknownPacking, read_head
from pipeline.logs.parquet_files import ParquetLayout
from pipeline.logs.partitions import folder_value, folders_of

_OR_EXCLUDE = "If it holds no {section}, leave it out with {section}.exclude."


class _Layout(Protocol):
    def read(self, batch: Batch) -> DataFrame:
        """The files' own columns, and those of `lines.ADDED` that the format has."""


class _Likeness(NamedTuple):
    """What files must share to be read at once."""

    layout: _Layout
    codec: Codec | None = None


@dataclass(frozen=True)
class Scan:
    """Files that are alike, as one table. Each NAME=VALUE folder is a column, for rows that lack their own."""

    table: DataFrame
    name: str  # of its first file


class FileReader:
    """Reads files into scans. The `wanted` columns show which line of a CSV file is its header."""

    def __init__(
        self,
        spark: SparkSession,
        location: Location,
        wanted: Collection[str] = (),
        settings: TableSettings | None = None,
    ) -> None:
        self._spark, self._location = spark, location
        self._settings = settings or TableSettings()
        self._wanted = {normalise_name(name) for path in wanted for name in (path, path.partition(".")[0])}
        self._likeness: dict[File, _Likeness | None] = {}
        self._json = JsonLayout(location.name)

    def read(self, files: list[File]) -> Iterator[Scan]:
        unknown = [file for file in files if file not in self._likeness]
        with ThreadPoolExecutor(16) as pool:
            self._likeness.update(zip(unknown, pool.map(self._look_at, unknown), strict=True))
        alike = defaultdict(list)
        for file in files:
            if likeness := self._likeness[file]:
                alike[likeness, tuple(folders_of(file.uri))].append(file)
        for ((layout, codec), folders), group in alike.items():
            table = layout.read(Batch(self._spark, [file.uri for file in group], self._settings.options, codec))
            own = set() if layout is self._json else set(map(normalise_name, table.columns))  # a line may lack a key
            added = [folder_value(F.col(FILE), name).alias(name) for name in folders if normalise_name(name) not in own]
            yield Scan(table.select("*", *added), group[0].name)

    def _look_at(self, file: File) -> _Likeness | None:
        """How to read the file, or None if it has no rows."""
        file_format = self._settings.format or format_by_name(file.name)
        if file_format == "parquet" or file_format == "orc":
            layout = self._from_footer(file, file_format)
            return _Likeness(layout) if layout else None
        head = self._head_of(file)
        lines = split_lines(head.content, self._settings.options)
        if not "".join(lines).strip("[] \t") and len(lines) < 100:  # more may be only the start of the file
            return None
        if file_format is None:
            raise self._wrong_format(file, head, f"{file.name}: the name does not say which format this is.")
        found = format_by_content(head.content)
        if found != file_format and (file_format == "avro" or found in ("parquet", "orc", "avro")):
            raise self._wrong_format(file, head, f"Cannot read {file.name} as {file_format}.")
        if file_format == "avro":
            return _Likeness(AvroLayout.of(head.content))
        self._refuse_other_codec(file, head, file_format)
        if file_format == "csv":
            return _Likeness(CsvLayout.of(file.name, lines, self._wanted, self._settings), head.codec)
        refuse_other_text(file.name, lines, self._settings)
        return _Likeness(self._json, head.codec)

    def _head_of(self, file: File) -> Head:
        try:
            return read_head(self._spark, self._location, file)
        except UnknownPacking as error:
            raise InputError(f"{error} {self._settings.advice(_OR_EXCLUDE)}".rstrip()) from None

    def _from_footer(self, file: File, file_format: Format) -> _Layout | None:
        try:
            return (ParquetLayout if file_format == "parquet" else OrcLayout).of(self._location, file)
        except InputError as error:
            if isinstance(error, OSError):  # the storage's fault
                raise
            head = self._head_of(file)
            if format_by_content(head.content) == file_format or format_by_name(file.name) == file_format:
                raise
            raise self._wrong_format(file, head, f"Cannot read {file.name} as {file_format}.") from None

    def _wrong_format(self, file: File, head: Head, fault: str) -> InputError:
        found = format_by_content(head.content)
        if found is None:
            way_out = f"{_OR_EXCLUDE} Otherwise have it written as Parquet, ORC, Avro, CSV or JSON Lines."
        else:
            codec = f' and {{section}}.compression = "{head.codec}"' if head.codec else ""
            way_out = f'{_OR_EXCLUDE} If all the files are like it, set {{section}}.format = "{found}"{codec}.'
        return InputError(f"{fault} {self._settings.advice(way_out, 'Move it away, or end its name in its format.')}")

    def _refuse_other_codec(self, file: File, head: Head, file_format: Format) -> None:
        settings = self._settings
        if head.codec and head.codec != settings.compression:
            way_out = settings.advice(f'Set {{section}}.compression = "{head.codec}".', "Unpack it.")
            raise InputError(f"{file.name} is packed with {head.codec}, which its name does not tell Spark. {way_out}")
        if head.codec and file_format == "csv" and settings.options.get("multiline") == "true":
            raise InputError(
                f"{file.name}: fields can span lines only in a file whose name says how it is packed. Remove multiLine "
                f"from {settings.section}.options, or have the files written without line breaks or as JSON."
            )
