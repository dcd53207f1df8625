"""Reads CSV files as spreadsheets, databases and Spark write them."""

import re
from dataclasses import dataclass
from itertools import takewhile

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline.config.clicks import normalise_name
from pipeline.errors import CUT_AT, InputError
from pipeline.logs.csv_header import CsvHeader, find_header
from pipeline.logs.lines import ADDED, FILE, MALFORMED, ROW, read_lines

_TIME = re.compile(r"\d[ T]\d\d?:\d\d|^\d{10,}$")
_NUMBER_OR_DATE = re.compile(r"\d[\d.,/-]*")


@dataclass(frozen=True)
class CsvLayout:
    columns: tuple[str, ...]
    separator: str
    heading: tuple[str, ...]  # the header and the title lines above it

    @classmethod
    def of(cls, name: str, lines: list[str], wanted: set[str]) -> "CsvLayout":
        """The header is the first line that names the most wanted columns and, after that, has the most fields."""

        def rank(header: CsvHeader) -> tuple[int, int]:
            names = _names_in(header)
            return len(names & wanted), sum(not name[0].isdigit() for name in names)

        text = list(takewhile(lambda line: "\0" not in line, lines))
        header = find_header(text, lambda header: _names_in(header) & wanted or len(_names_in(header)) > 1, rank)
        if header is None:
            raise InputError(f"{name} does not start with a header row in UTF-8. Save it that way, or remove it.")
        layout = cls(tuple(header.fields), header.separator, tuple(lines[: header.line_number]))
        if not _names_in(header) & wanted and layout._header_is_data(bool(wanted)):
            raise InputError(
                f'{name}: the header row is missing, and "{layout.heading[-1][:CUT_AT]}" looks like data. '
                "Add a first line that names the columns, or export the file with its header."
            )
        return layout

    def _header_is_data(self, names_are_known: bool) -> bool:
        """True if a name looks like a value. In a table that only a query reads, a year may well be a name."""
        return any(_TIME.search(name) or (names_are_known and _NUMBER_OR_DATE.fullmatch(name)) for name in self.columns)

    def read(self, spark: SparkSession, uris: list[str]) -> DataFrame:
        """Read every field as text, so that the user 007 does not become 7."""
        line = F.col(ROW)
        field = rf'(?: *+"(?:[^"]++|"")*+" *+|[^"{self.separator}]*+)'
        doubles_its_quotes = line.rlike(f"^{field}(?:[{self.separator}]{field})*+$")
        # Spark and MySQL write a quote as \", and spreadsheets as "".
        fields = F.when(line.contains('\\"') & ~doubles_its_quotes, self._split("\\")).otherwise(self._split('"'))
        lines = read_lines(spark, uris).where(~line.isin(*self.heading))
        # Exploding keeps Spark from parsing the line again for each field.
        return lines.select(F.inline(F.array(fields)), FILE, ROW).toDF(*self.columns, *ADDED)

    def _split(self, escape: str) -> Column:
        names = [*(f"_{index}" for index in range(len(self.columns))), MALFORMED]
        options = {"sep": self.separator, "escape": escape, "nullValue": "\\N", "columnNameOfCorruptRecord": MALFORMED}
        options |= {"ignoreLeadingWhiteSpace": "true", "ignoreTrailingWhiteSpace": "true"}
        return F.from_csv(ROW, ", ".join(f"{name} STRING" for name in names), options)


def _names_in(header: CsvHeader) -> set[str]:
    return set(map(normalise_name, header.fields)) - {""}
