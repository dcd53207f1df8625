"""Proposes which files are the table's, and how they are read: format, codec and the reader's options."""

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from pipeline.config.tables import Format
from pipeline.logs.csv_files import CsvLayout
from pipeline.logs.files import FileReader
from pipeline.logs.formats import format_by_content, format_by_name
from pipeline.logs.json_files import starts_with_object
from pipeline.logs.lines import MALFORMED, split_lines
from pipeline.logs.listing import File, Location, matches
from pipeline.logs.orc_files import OrcLayout
from pipeline.logs.packing import Head, read_head
from pipeline.logs.parquet_files import ParquetLayout
from pipeline.logs.proposing.names import ANY_ID, ITEM, TIME, USER, first_named
from pipeline.logs.proposing.proposal import Proposal

_MOST_FILES = 24
_MOST_SHAPES = 200
_RUNNING_PART = re.compile(r"(?i)(?<![a-z])[0-9a-f]{4,}(?![a-z])|\d+")  # of a name: a number, a date or a random id
_DIALECTS: list[tuple[dict[str, Any], str]] = [
    ({"quote": ""}, "quotes are only text"),
    ({"escape": "\\"}, "backslashes protect separators inside values"),
    ({"multiLine": True}, "quoted values have line breaks"),
    ({"multiLine": True, "escape": "\\"}, 'quoted values have line breaks, and \\" for a quote'),
]


@dataclass(frozen=True)
class _Kin:
    """Files whose paths differ only in their numbers, and what the last of them starts with."""

    shape: str  # a glob
    files: list[File]
    head: Head
    lines: list[str]
    format: Format | None
    names: list[str]  # of its columns, near enough
    csv: CsvLayout | None

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def may_hide_rows(self) -> bool:
        """Whether its names prove nothing. Such files are refused by name, where leaving them out would lose rows."""
        named = format_by_name(self.files[-1].name)
        if self.format is None:
            return named not in (None, "json", "csv") or (named is not None and b"\0" in self.head.content)
        return bool(self.csv and (self.csv.header_is_data() or "\ufffd" in "".join(self.names)))


def propose_reading(spark: SparkSession, proposal: Proposal, has_columns: Callable[[list[str]], bool]) -> list[File]:
    """Add how the files are read, and return a few of the latest. `has_columns` tells the table's from others."""
    location, given = Location(proposal.path), proposal.settings()
    shapes = defaultdict(list)
    for file in location.files(given.files, given.exclude):
        shapes[_shape(location.below(file))].append(file)
    kins = [
        _look_at(spark, location, shape, files, given.options) for shape, files in list(shapes.items())[-_MOST_SHAPES:]
    ]
    if data := _propose_side_files(proposal, location, list(filter(None, kins)), has_columns):
        _propose_format(proposal, data)
        _propose_options(proposal, data)
    files = location.files(given.files, proposal.settings().exclude)
    step = max(len(files[-10 * _MOST_FILES :]) // _MOST_FILES, 1)
    latest = files[::-step][:_MOST_FILES]
    if data and all(kin.csv for kin in data):
        _propose_dialect(spark, proposal, location, latest, data[0])
    return latest


def _shape(path: str) -> str:
    return re.sub(r"\0([-_.:+T]?\0)*", "*", glob.escape(_RUNNING_PART.sub("\0", path)))


def _look_at(spark: SparkSession, location: Location, shape: str, files: list[File], options: dict) -> _Kin | None:
    head = read_head(spark, location, files[-1])
    lines = split_lines(head.content, options)
    text = "\n".join(lines)
    if not text.strip("[] \t\n"):
        return None
    file_format = format_by_content(text.encode() if "encoding" in options else head.content)
    if file_format is None and options.get("sep", "\0\0") in text:
        file_format = "csv"
    csv = CsvLayout.with_header(lines, set(), options) if file_format == "csv" else None
    if file_format in ("parquet", "orc"):
        footer = (ParquetLayout if file_format == "parquet" else OrcLayout).of(location, files[-1])
        if footer is None:
            return None
        names = re.findall(r"([^<>,:]+):", str(footer.fields))
    elif file_format == "csv":
        names = list(csv.columns if csv else ())
    else:
        names = re.findall(r'"name"\s*:\s*"([^"]+)"' if file_format == "avro" else r'"([^"]+)"\s*:', text)
    return _Kin(shape, files, head, lines, file_format, names, csv)


def _propose_side_files(
    proposal: Proposal, location: Location, kins: list[_Kin], has_columns: Callable[[list[str]], bool]
) -> list[_Kin]:
    """Exclude the files that are no part of the table. Returns the others, the largest first."""
    tables = sorted((kin for kin in kins if kin.format), key=lambda kin: -kin.size)
    if not tables:
        return []
    known = [kin for kin in tables if has_columns(kin.names)]
    if not known:
        largest = next((kin for kin in tables if kin.format != "json"), tables[0])  # manifests are JSON
        known = [kin for kin in tables if kin.format == largest.format]
    data = known + [kin for kin in kins if kin not in known and kin.may_hide_rows]
    kept = [location.below(file) for kin in data for file in kin.files]
    side = [kin for kin in kins if kin not in data]
    if globs := sorted({one for kin in side for one in _globs_for(kin, location, kept)}):
        example = posixpath.basename(side[0].files[-1].name)
        proposal.exclude(globs, f"such files lack the {proposal.section}' columns, as {example} does")
    paths = "\n".join(kept)
    if any(f"events_{day}" in paths for day in set(re.findall(r"events_intraday_(\d{8})", paths))):
        proposal.exclude(["events_intraday_*"], "the daily tables repeat the intraday ones")
    return data


def _globs_for(kin: _Kin, location: Location, kept: list[str]) -> list[str]:
    """The shortest glob that leaves out those files and none of the `kept`, or else their own paths."""
    name = posixpath.basename(kin.shape)
    ending = name[max(name.rfind("*"), 0) :]
    candidates = [ending] if re.search(r"[a-zA-Z]\W+[a-zA-Z]|_[a-zA-Z]", ending) else []  # more than a file's type
    for candidate in (*candidates, name, kin.shape):
        if candidate.strip("*.") and not any(matches(path, candidate) for path in kept):
            return [candidate]
    return [glob.escape(location.below(file)) for file in kin.files]


def _propose_format(proposal: Proposal, data: list[_Kin]) -> None:
    for kin in data:
        name = posixpath.basename(kin.files[-1].name)
        if kin.format and kin.format != format_by_name(name):
            proposal.add("format", kin.format, f"that is what {name} holds, and its name does not say so")
        if kin.head.codec:
            proposal.add("compression", kin.head.codec, f"{name} is packed so, and its name does not say so")


def _propose_options(proposal: Proposal, data: list[_Kin]) -> None:
    largest = data[0]
    if largest.format == "json" and not any(map(starts_with_object, largest.lines)):
        proposal.add("options.multiLine", True, "the objects span lines")
    if largest.csv is None:
        return
    options = proposal.settings().options
    layout = largest.csv
    if layout.header_is_data() and not _has_known_name(layout) and "names" not in options:
        proposal.add("options.header", False, "the first line is data, so the columns are called _c0, _c1 and so on")
        layout = CsvLayout.without_header(largest.lines, options) or layout
    if layout.separator != "," and len({kin.csv.separator for kin in data if kin.csv}) == 1:
        proposal.add("options.sep", layout.separator, "this separates the columns")


def _propose_dialect(spark: SparkSession, proposal: Proposal, location: Location, files: list[File], kin: _Kin) -> None:
    """If some lines are malformed, try other ways of quoting, and take the one that fits most lines."""

    def count(options: dict[str, Any]) -> tuple[int, int]:
        scans = FileReader(spark, location, settings=proposal.settings(**options)).read(files)
        counts = [scan.table.select(F.count("*"), F.count(MALFORMED)).collect()[0] for scan in scans]
        return sum(rows for rows, _ in counts), sum(malformed for _, malformed in counts)

    def fit(counts: tuple[int, int]) -> int:
        rows, malformed = counts
        return rows - 2 * malformed

    plain = count({})
    if not plain[1]:
        return
    quotes_values = sum(bool(re.search(r'(^|\W)"[^"]*"(\W|$)', line)) for line in kin.lines) > len(kin.lines) / 2
    dialects = [
        (options, reason)
        for options, reason in _DIALECTS
        if not ("quote" in options and quotes_values) and not ("multiLine" in options and proposal.has("compression"))
    ]
    fits = [fit(count(options)) for options, _ in dialects]
    if max(fits) <= fit(plain):
        proposal.doubts.append(
            f"{plain[1]:,} of {plain[0]:,} lines cannot be split into their fields. Check {proposal.section}.options."
        )
        return
    options, reason = dialects[fits.index(max(fits))]
    for name, value in options.items():
        proposal.add(f"options.{name}", value, reason)


def _has_known_name(layout: CsvLayout) -> bool:
    """A header may have a year or a date among its names."""
    return first_named(layout.columns, USER + TIME + ITEM + ANY_ID[:1]) is not None and not layout.header_is_data(
        names_are_known=False
    )
