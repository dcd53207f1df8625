"""A table's first rows, with each nested value under the path that names it."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.config.clicks import NULLS
from pipeline.errors import InputError
from pipeline.logs.fields import Fields
from pipeline.logs.files import FileReader
from pipeline.logs.lines import MALFORMED
from pipeline.logs.listing import File, Location
from pipeline.logs.proposing.proposal import Proposal
from pipeline.logs.values import PAIRS, TYPED_VALUE

_MOST_ROWS = 10_000
_DEEPEST_PATH = 5

Row = dict[str, Any]


class Sample:
    def __init__(self, tables: list[Fields], rows: list[Row]) -> None:
        self.tables, self.rows = tables, rows
        values = defaultdict(list)
        for row in rows:
            for path, value in row.items():
                values[path].append(value)
        # Each path's values, without the missing. The fullest paths come first, and of those the shortest.
        self.values = dict(sorted(values.items(), key=lambda entry: (-len(entry[1]), entry[0].count("."))))

    @classmethod
    def read(cls, spark: SparkSession, proposal: Proposal, files: list[File], wanted: list[str]) -> "Sample":
        settings = proposal.settings()
        scans = FileReader(spark, Location(proposal.path), wanted, settings).read(files)
        tables = [Fields(scan.table, scan.name) for scan in scans]
        for fields in tables if settings.where else ():
            fields.keep(str(settings.where))
        if not (rows := [row for fields in tables for row in _rows_of(fields)]):
            raise InputError(f"{proposal.path} holds no rows. Check the path.")
        return cls(tables, rows)

    def where(self, condition: Callable[[Row], bool]) -> "Sample":
        return Sample(self.tables, list(filter(condition, self.rows)))

    def texts(self, path: str) -> list[str]:
        return list(map(as_text, self.values.get(path, [])))

    @property
    def columns(self) -> list[str]:
        """The top-level names, also of columns without a value."""
        return [name for fields in self.tables for name in fields.names]

    @property
    def description(self) -> str:
        return ", ".join(dict.fromkeys(path for row in self.rows for path in row))[:600]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _rows_of(fields: Fields) -> Iterator[Row]:
    values = {name: fields.exactly(name) for name in fields.names}
    columns = [
        (one.text if isinstance(one.type, T.BinaryType) else one.column).alias(name) for name, one in values.items()
    ]
    whole = fields.table.where(fields.exactly(MALFORMED).column.isNull())
    for [text] in whole.select(F.to_json(F.struct(*columns))).head(_MOST_ROWS):
        yield {path: leaf for name, value in json.loads(text).items() for path, leaf in _leaves(value, name, 1)}


def _leaves(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not isinstance(value, dict | list):
        if value not in (None, "", *NULLS):
            yield path, value
    elif depth < _DEEPEST_PATH:
        for step, inner in _steps(value):
            yield from _leaves(inner, path + step, depth + 1)


def _steps(value: dict | list) -> Iterator[tuple[str, Any]]:
    """The ways into a value, as `values.inside` takes them. Of a plain list, only the first place."""
    if isinstance(value, list):
        pairs = dict(filter(None, map(_as_pair, value)))
        if not pairs:
            yield from (("[0]", first) for first in value[:1])
        value = pairs
    for key, inner in value.items():
        yield f"['{key}']" if "." in key else f".{key}", inner


def _as_pair(element: Any) -> tuple[str, Any] | None:
    for key, value in PAIRS:
        if isinstance(element, dict) and element.keys() == {key, value}:
            inner = element[value]
            if isinstance(inner, dict):
                typed = (one for name, one in inner.items() if re.match(TYPED_VALUE, name) and one is not None)
                inner = next(typed, None if any(re.match(TYPED_VALUE, name) for name in inner) else inner)
            return str(element[key]), inner
    return None
