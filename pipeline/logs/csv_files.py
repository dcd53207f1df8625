"""Reads CSV files as spreadsheets, databases and Spark write them."""

import csv
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline.config.clicks import normalise_name
from pipeline.config.tables import TableSettings
from pipeline.errors import CUT_AT, InputError
from pipeline.logs.csv_header import SEPARATORS, CsvHeader, find_header
from pipeline.logs.lines import ADDED, FILE, LONGEST_LINE, MALFORMED, ROW, Batch, read_lines, spark_options

ENCODING_ADVICE = 'Save it as UTF-8, or name its encoding, as in {section}.options = { encoding = "GBK" }.'
MALFORMED_ADVICE = (
    "In CSV, a line break inside quotes needs multiLine = true in {section}.options, backslash escapes need "
    r"""escape = '\', and quotes that are only text need quote = "". Otherwise repair those lines"""
)

_TIME = re.compile(r"\d[ T]\d\d?:\d\d|^\d{10,}$")
_NUMBER_OR_DATE = re.compile(r"\d[\d.,/-]*")
_NEVER_QUOTED_BY_DATABASES = ("\t", "\x01")
_STAND_IN = "\x1f"  # for a separator
_LINES_TO_COUNT = 100
_OPTIONS = {
    "nullvalue": "\\N",
    "columnnameofcorruptrecord": MALFORMED,
    "ignoreleadingwhitespace": "true",
    "ignoretrailingwhitespace": "true",
}


@dataclass(frozen=True)
class CsvLayout:
    columns: tuple[str, ...]
    separator: str
    heading: tuple[str, ...]  # the header and the title lines above it

    @classmethod
    def of(cls, name: str, lines: list[str], wanted: set[str], settings: TableSettings) -> "CsvLayout":
        options = settings.options
        text = list(takewhile(lambda line: "\0" not in line, lines))
        if options.get("header", "false" if "names" in options else "true") == "false":
            layout = cls.without_header(text, options)
        else:
            layout = cls.with_header(text, wanted, options)
            if layout and "names" not in options:
                layout.refuse_missing_header(name, wanted, settings)
        if layout is None:
            way_out = (
                "If it holds no {section}, leave it out with {section}.exclude. "
                'If it has a separator of its own, set that, as in {section}.options = { sep = "~" }.'
            )
            if text != lines:
                way_out = ENCODING_ADVICE.replace('"GBK"', '"UTF-16", multiLine = true')
            way_out = settings.advice(way_out, "Save it that way, or remove it.")
            raise InputError(f"{name} does not start with a header row in UTF-8. {way_out}")
        names = tuple(options.get("names", layout.columns))
        if "names" in options and all(
            len(split_fields(line, layout.separator, options)) != len(names) for line in text
        ):
            raise InputError(
                f"{name} has {len(layout.columns)} columns, and {settings.section}.options names {len(names)}. "
                "Name every column, in order."
            )
        return cls(names, layout.separator, layout.heading)

    @classmethod
    def with_header(cls, lines: list[str], wanted: set[str], options: Mapping[str, Any]) -> "CsvLayout | None":
        """The header is the first line that names the most wanted columns and, after that, has the most fields."""

        def rank(header: CsvHeader) -> tuple[int, int]:
            names = _names_in(header)
            return len(names & wanted), sum(not name[0].isdigit() for name in names)

        def could_be(header: CsvHeader) -> bool:
            return bool(_names_in(header) & wanted) or len(_names_in(header)) > 1

        header = find_header(lines, could_be, rank, partial(split_fields, options=options), _separators(options))
        return header and cls(tuple(header.fields), header.separator, tuple(lines[: header.line_number]))

    @classmethod
    def without_header(cls, lines: list[str], options: Mapping[str, Any]) -> "CsvLayout | None":
        """The columns have Spark's names, and are as many as most lines have."""
        rows = list(filter(str.strip, lines))[:_LINES_TO_COUNT]
        if not rows:
            return None

        def width(separator: str) -> int:
            return Counter(len(split_fields(row, separator, options)) for row in rows).most_common(1)[0][0]

        separator = max(_separators(options), key=width)
        return cls(tuple(f"_c{index}" for index in range(width(separator))), separator, ())

    def header_is_data(self, *, names_are_known: bool = True) -> bool:
        """True if a name looks like a value. In a table that only a query reads, a year may well be a name."""
        return any(_TIME.search(name) or (names_are_known and _NUMBER_OR_DATE.fullmatch(name)) for name in self.columns)

    def refuse_missing_header(self, name: str, wanted: set[str], settings: TableSettings) -> None:
        if wanted & set(map(normalise_name, self.columns)) or not self.header_is_data(names_are_known=bool(wanted)):
            return
        way_out = settings.advice(
            'Name all the columns, as in {section}.options = { names = ["user_id", "event_time", "modality"] }. '
            "If a catalog describes these files, set {section}.table instead.",
            "Add a first line that names the columns, or export the file with its header.",
        )
        separator = (self.without_header([self.heading[-1]], settings.options) or self).separator
        raise InputError(
            f'{name}: the header row is missing, and "{self.heading[-1][:CUT_AT]}" looks like data with the separator '
            f'"{separator}". {way_out}'
        )

    def read(self, batch: Batch) -> DataFrame:
        """Read every field as text, so that the user 007 does not become 7."""
        if batch.spans_lines:
            return self._read_whole_files(batch)
        lines = read_lines(batch).where(~F.col(ROW).isin(*self.heading))
        if comment := batch.options.get("comment"):
            lines = lines.where(~F.col(ROW).startswith(comment))
        # Exploding keeps Spark from parsing the line again for each field.
        return lines.select(F.inline(F.array(self._fields(batch.options))), FILE, ROW).toDF(*self.columns, *ADDED)

    def _read_whole_files(self, batch: Batch) -> DataFrame:
        reader = batch.reader(**_OPTIONS, escape='"', maxcharspercolumn=str(LONGEST_LINE))
        table = reader.csv(batch.globs, self._schema, sep=self.separator)
        # Such a reader gives no lines, so the heading and the empty rows are told by their fields.
        heading = (split_fields(line, self.separator, batch.options)[: len(self.columns)] for line in self.heading)
        no_rows = ["", *("".join(map(str.strip, fields)) for fields in heading)]
        table = table.where(~F.concat_ws("", *table.columns[:-1]).isin(no_rows))
        return table.select("*", "_metadata.file_path").toDF(*self.columns, MALFORMED, FILE)

    @property
    def _schema(self) -> str:
        return ", ".join(f"{name} STRING" for name in (*(f"_{index}" for index in range(len(self.columns))), MALFORMED))

    def _fields(self, given: Mapping[str, Any]) -> Column:
        line, separator = F.col(ROW), re.escape(self.separator)

        def split(text: Column = line, **changes: str) -> Column:
            return F.from_csv(text, self._schema, _OPTIONS | spark_options(given) | {"sep": self.separator} | changes)

        if "escape" in given or given.get("quote") == "":
            fields = split()
        else:
            # Spark and MySQL write a quote as \", and spreadsheets as "".
            field = rf'(?: *+"(?:[^"]++|"")*+" *+|[^"{separator}]*+)'
            doubles_its_quotes = line.rlike(f"^{field}(?:{separator}{field})*+$")
            fields = F.when(line.contains('\\"') & ~doubles_its_quotes, split(escape="\\")).otherwise(split(escape='"'))
        if given.get("escape") == "\\":  # Spark obeys it only inside quotes, and databases write it outside them
            marked = F.regexp_replace(line, rf"\G((?:[^\\{separator}]|\\.)*+){separator}", f"$1{_STAND_IN}")
            unescaped = F.replace(marked, F.lit(f"\\{self.separator}"), F.lit(self.separator))
            is_odd, unquoted = line.rlike(r'[\\"]'), split(unescaped, sep=_STAND_IN, quote="")
        elif self.separator in _NEVER_QUOTED_BY_DATABASES and "quote" not in given:
            is_odd, unquoted = line.contains('"'), split(quote="")
        else:
            return fields
        return F.when(is_odd & fields[MALFORMED].isNotNull(), unquoted).otherwise(fields)


def split_fields(line: str, separator: str, options: Mapping[str, Any]) -> list[str]:
    """One line's fields, near enough to Spark's for finding the header."""
    quote, escape = options.get("quote", '"')[:1], options.get("escape")
    # With another lineSep, a line may have line breaks, which Python's reader refuses.
    reader = csv.reader(
        [re.sub(r"[\r\n]", " ", line.replace(separator, _STAND_IN).rstrip("\r\n"))],
        delimiter=_STAND_IN,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        escapechar=escape if escape == "\\" else None,
        skipinitialspace=True,
    )
    return [field.replace(_STAND_IN, separator) for field in next(reader, [])]


def _separators(options: Mapping[str, Any]) -> list[str]:
    if "sep" not in options:
        return list(SEPARATORS)
    spelled_out = r"\\(t|u[0-9A-Fa-f]{4})"  # as Spark takes them too
    return [re.sub(spelled_out, lambda found: found[0].encode().decode("unicode_escape"), options["sep"])]


def _names_in(header: CsvHeader) -> set[str]:
    return set(map(normalise_name, header.fields)) - {""}
