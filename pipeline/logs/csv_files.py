"""Reads CSV files as spreadsheets, databases and Spark write them."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline.config.clicks import normalise_name
from pipeline.errors import CUT_AT, InputError
from pipeline.logs.lines import ADDED, FILE, MALFORMED, ROW, read_lines

_SEPARATORS = ",;\t|"
_TITLE_LINES = 30
_TIME = re.compile(r"\d[ T]\d\d?:\d\d|^\d{10,}$")
_NUMBER_OR_DATE = re.compile(r"\d[\d.,/-]*")


@dataclass(frozen=True)
class CsvLayout:
    columns: tuple[str, ...]
    separator: str
    heading: tuple[str, ...]  # the header and the title lines above it

    @classmethod
    def of(cls, name: str, lines: list[str], wanted: Collection[str]) -> "CsvLayout":
        """The header is the first line that names the most wanted columns and, after that, has the most fields."""
        best, layout = (0, 1), None
        for number, line in enumerate(takewhile(lambda line: "\0" not in line, lines[:_TITLE_LINES])):
            for separator in _SEPARATORS:
                fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                names = {normalise_name(field) for field in fields} - {""}
                rank = len(names.intersection(wanted)), sum(not name[0].isdigit() for name in names)
                if rank > best or (layout is None and len(names) > 1):
                    best, layout = rank, cls(tuple(fields), separator, tuple(lines[: number + 1]))
        if layout is None:
            raise InputError(f"{name} does not start with a header row in UTF-8. Save it that way, or remove it.")
        if not best[0] and layout._header_is_data(bool(wanted)):
            raise InputError(
                f'{name}: the header row is missing, and "{layout.heading[-1][:CUT_AT]}" looks like data. '
                "Add a first line that names the columns, or export the file with its header."
            )
        return layout

    def _header_is_data(self, names_are_known: bool) -> bool:
        """In a table that only a query reads, a year may well be a column's name."""
        return any(_TIME.search(name) or (names_are_known and _NUMBER_OR_DATE.fullmatch(name)) for name in self.columns)

    def read(self, spark: SparkSession, uris: list[str]) -> DataFrame:
        """Every field stays text, so that the user 007 does not become 7."""
        line = F.col(ROW)
        field = rf'(?: *+"(?:[^"]++|"")*+" *+|[^"{self.separator}]*+)'
        doubles_its_quotes = line.rlike(f"^{field}(?:[{self.separator}]{field})*+$")
        # Spark and MySQL write a quote as \", and spreadsheets as "".
        fields = F.when(line.contains('\\"') & ~doubles_its_quotes, self._split("\\")).otherwise(self._split('"'))
        lines = read_lines(spark, uris).where(~line.isin(*self.heading))
        # Exploding keeps Spark from parsing the line again for each field.
        return lines.select(F.inline(F.array(fields)), FILE, ROW).toDF(*self.columns, *ADDED)

    def _split(self, escape: str) -> Column:
        names = [*(f"_{place}" for place in range(len(self.columns))), MALFORMED]
        options = {"sep": self.separator, "escape": escape, "nullValue": "\\N", "columnNameOfCorruptRecord": MALFORMED}
        options |= {"ignoreLeadingWhiteSpace": "true", "ignoreTrailingWhiteSpace": "true"}
        return F.from_csv(ROW, ", ".join(f"{name} STRING" for name in names), options)
