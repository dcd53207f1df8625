"""Reads tables of impressions, items and profiles through Spark."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from urllib.parse import unquote

import pandas as pd
from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from pipeline.config.clicks import ClickSettings, plain_name
from pipeline.config.lab import LabSettings, LabTable
from pipeline.errors import InputError
from pipeline.lab.impressions.bad_lines import SHOWN, numbered_lines, tolerate
from pipeline.lab.impressions.log import Tables
from pipeline.logs.columns import as_epoch_ms, as_number, identifier, named_columns
from pipeline.logs.files import FILE, MALFORMED, ROW, list_files, read_files

Parser = Callable[[Column, DataType], Column]

_BLANKS = ("", "null", "none", "na", "n/a", "\\n", "-")


@dataclass(frozen=True)
class TableReader:
    spark: SparkSession
    folder: str
    clicks: ClickSettings  # for the format of times and the share of bad lines

    def read(self, lab: LabSettings) -> Tables:
        items = self._rows(
            "items", lab.items, {"item_id": _name, "modality": _name}, {"text": identifier, "published": self._time}
        )
        shown = self._rows(
            "impressions",
            lab.impressions,
            {"user_id": _name, "item_id": _name, "event_time": self._time, "clicked": _flag},
            {"list_id": _name, "duration": as_number},
        )
        known = items.where("fault IS NULL").select("item_id", F.lit(True).alias("known")).distinct()
        unknown = F.when(F.isnull("known"), F.format_string('the item "%s" is not among the items', "item_id"))
        shown = shown.join(known, "item_id", "left").withColumn("fault", F.coalesce("fault", unknown)).drop("known")
        tables = {"items": items, "shown": shown.withColumnRenamed("event_time", "time")}
        if lab.profiles.files or lab.profiles.table:
            features = {name: identifier for name in lab.profiles.columns if name != "user_id"}
            if not features:
                raise InputError("lab.profiles names no features. List them under [lab.profiles.columns].")
            tables["profiles"] = self._rows("profiles", lab.profiles, {"user_id": _name}, features)
        return Tables(**{name: self._good(rows) for name, rows in tables.items()})

    def _rows(
        self, name: str, source: LabTable, required: Mapping[str, Parser], optional: Mapping[str, Parser]
    ) -> DataFrame:
        """A column for each role, and fault, file and row."""
        parsers = {**required, **optional}
        if unknown := sorted(source.columns.keys() - parsers.keys()):
            raise InputError(f"lab.{name}.columns.{unknown[0]} is not a role. Use: {', '.join(parsers)}.")
        given = {role: source.columns.get(role, role) for role in parsers}
        formulas = {role: text for role, text in given.items() if not re.fullmatch(r"[\w -]*", text)}
        names = given | {role: f"_{role}" for role in formulas}
        needed = {names[role]: f"Set lab.{name}.columns.{role}" for role in (*required, *source.columns) if names[role]}

        def standard(table: DataFrame) -> DataFrame:
            if source.where:
                table = table.where(F.expr(source.where) | F.lit(MALFORMED in table.columns and F.isnotnull(MALFORMED)))
            table = table.withColumns({names[role]: F.expr(text) for role, text in formulas.items()})
            table, column = named_columns(table, f"lab.{name}", needed)
            values = {role: parse(*column(names[role])) for role, parse in parsers.items()}
            fault = F.when(column(MALFORMED)[0].isNotNull(), "it does not have the header's fields")
            for role, value in values.items():
                text = F.coalesce(F.trim(column(names[role])[0].cast("string")), F.lit(""))
                matters = F.lit(role in required) | ~F.lower(text).isin(*_BLANKS)
                fault = fault.when(
                    value.isNull() & matters, F.format_string('cannot read %s "%.40s"', F.lit(role), text)
                )
            place = F.coalesce(column(FILE)[0], F.lit(source.table)), column(ROW)[0].cast("string")
            is_text = F.lit(column(ROW)[1].typeName() == "string")
            return table.select(*values.values(), fault, *place, is_text).toDF(*values, "fault", FILE, ROW, "_is_text")

        return reduce(DataFrame.union, map(standard, self._tables(name, source, list(map(plain_name, names.values())))))

    def _tables(self, name: str, source: LabTable, wanted: list[str]) -> list[DataFrame]:
        if source.table:
            return [self.spark.table(source.table)]
        if not (files := list_files(self.folder, source.files or f"{name}*")):
            raise InputError(
                f'{self.folder} holds no "{source.files or name + "*"}". Check lab.path and lab.{name}.files.'
            )
        return read_files(self.spark, files, self.folder, wanted)

    def _good(self, rows: DataFrame) -> pd.DataFrame:
        found = rows.drop(FILE, ROW, "_is_text").toArrow()
        good = found.filter(found["fault"].is_null()).drop_columns("fault")
        if bad := len(found) - len(good):
            examples = [f"{_place(row)}: {row.fault}" for row in rows.where("fault IS NOT NULL").head(SHOWN)]
            tolerate(examples, bad, len(found), self.clicks.max_bad_share)
        return good.to_pandas()

    def _time(self, value: Column, kind: DataType) -> Column:
        plain = as_epoch_ms(value, kind, None)
        formatted = as_epoch_ms(value, kind, self.clicks.time_format)
        time = F.coalesce(formatted, plain) if self.clicks.time_format else plain
        return F.when(time.between(0, 2**42), time)  # the years 1970 to 2109


def _name(value: Column, kind: DataType) -> Column:
    text = identifier(value, kind)
    return F.when(F.trim(text) != "", text)


def _flag(value: Column, kind: DataType) -> Column:
    return F.regexp_replace(value.cast("string"), r"[.,]0+$", "").try_cast("boolean")


def _place(row: Row) -> str:
    """Spark keeps no line numbers, so a line of text is looked for in its file."""
    uri = re.sub(r"^file:/+", "file:///", unquote(row[FILE]))
    if row[ROW] is None:
        return uri
    if not row["_is_text"]:
        return f"{uri}, row {row[ROW]}"
    return f"{uri}, line {next((number for number, line in numbered_lines(uri) if line == row[ROW]), '?')}"
