"""Finds the header of a CSV file, which may have a title above it and any of the usual separators."""

import csv
from collections.abc import Callable, Iterable
from itertools import dropwhile
from typing import Any, NamedTuple

SEPARATORS = ",;\t|\x01"  # the last is Hive's
_MOST_TITLE_LINES = 30


class CsvHeader(NamedTuple):
    line_number: int  # from 1
    separator: str
    fields: list[str]


def split_line(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def find_header(
    lines: list[str],
    could_be: Callable[[CsvHeader], object],
    rank: Callable[[CsvHeader], Any] = lambda _: 0,
    split: Callable[[str, str], list[str]] = split_line,
    separators: Iterable[str] = SEPARATORS,
) -> CsvHeader | None:
    """The first line that could be the header, unless a later line or another separator ranks higher."""
    candidates = (
        CsvHeader(number, separator, split(line, separator))
        for number, line in enumerate(lines[:_MOST_TITLE_LINES], 1)
        for separator in separators
    )
    return max(dropwhile(lambda header: not could_be(header), candidates), key=rank, default=None)
