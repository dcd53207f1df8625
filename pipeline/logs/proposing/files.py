"""Proposes how a table's files are read: their format, their codec and the reader's options."""

import re
from collections.abc import Callable
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from pipeline.logs.csv_files import CsvLayout
from pipeline.logs.files import FileReader
from pipeline.logs.formats import format_by_name
from pipeline.logs.json_files import starts_with_object
from pipeline.logs.lines import MALFORMED
from pipeline.logs.listing import File, Location
from pipeline.logs.proposing.kins import Glimpse, find_kins, glimpse
from pipeline.logs.proposing.names import ITEM, TIME, USER, first_named
from pipeline.logs.proposing.proposal import Proposal
from pipeline.logs.proposing.side_files import propose_side_files

_MOST_FILES = 24
_DIALECTS: list[tuple[dict[str, Any], str]] = [
    ({"quote": ""}, "quotes are only text"),
    ({"escape": "\\"}, "backslashes protect separators inside values"),
    ({"multiLine": True}, "quoted values have line breaks"),
    ({"multiLine": True, "escape": "\\"}, 'quoted values have line breaks, and \\" for a quote'),
]


def propose_reading(spark: SparkSession, proposal: Proposal, has_columns: Callable[[list[str]], bool]) -> list[File]:
    """Add how the files are read, and return a few of the latest. `has_columns` tells the table's from others."""
    location, given = Location(proposal.path), proposal.settings()
    kins = find_kins(spark, location, location.files(given.files, given.exclude), given.options)
    data = [kin.latest for kin in propose_side_files(proposal, location, kins, has_columns)]
    files = location.files(given.files, proposal.settings().exclude)
    step = max(len(files[-10 * _MOST_FILES :]) // _MOST_FILES, 1)
    latest = files[::-step][:_MOST_FILES]
    _propose_format(proposal, data)
    if data and data[0].format == "json" and not any(map(starts_with_object, data[0].lines)):
        proposal.add("options.multiLine", True, "the objects span lines")
    if data and all(one.csv for one in data):
        others = filter(None, (glimpse(spark, location, file, given.options) for file in [*latest, files[0]]))
        _propose_layout(proposal, [*data, *others])
        _propose_dialect(spark, proposal, location, latest, data[0].lines)
    return latest


def _propose_format(proposal: Proposal, data: list[Glimpse]) -> None:
    for file in data:
        if file.format and file.format != format_by_name(file.name):
            proposal.add("format", file.format, f"that is what {file.name} holds, and its name does not say so")
        if file.head.codec:
            proposal.add("compression", file.head.codec, f"{file.name} is packed so, and its name does not say so")


def _propose_layout(proposal: Proposal, files: list[Glimpse]) -> None:
    options = proposal.settings().options
    layouts = [file.csv for file in files]
    if layouts[0] and _is_data(layouts[0]) and "names" not in options:
        proposal.add("options.header", False, "the first line is data, so the columns are called _c0, _c1 and so on")
        layouts = [CsvLayout.without_header(file.lines, options) for file in files]
    separators = {layout.separator for layout in layouts if layout}
    if len(separators) == 1 and separators != {","}:
        proposal.add("options.sep", separators.pop(), "this separates the columns")


def _is_data(header: CsvLayout) -> bool:
    """Beside a name that we know, a year or a date may be a name too."""
    return header.header_is_data(names_are_known=first_named(header.columns, (*USER, *TIME, *ITEM, "id")) is None)


def _propose_dialect(
    spark: SparkSession, proposal: Proposal, location: Location, files: list[File], lines: list[str]
) -> None:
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
    quotes_values = sum(bool(re.search(r'(^|\W)"[^"]*"(\W|$)', line)) for line in lines) > len(lines) / 2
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
