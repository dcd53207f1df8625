"""Reads tables of impressions, items and profiles through Spark."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce

import pandas as pd
from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from pipeline.config import Settings
from pipeline.config.clicks import BLANKS, ClickSettings
from pipeline.config.lab import LabTable
from pipeline.config.tables import ItemSettings, Name, Sql, UserSettings
from pipeline.errors import InputError
from pipeline.lab.impressions.bad_lines import SHOWN, numbered_lines, tolerate
from pipeline.lab.impressions.log import Tables
from pipeline.logs.columns import as_name, as_seconds
from pipeline.logs.fields import Fields
from pipeline.logs.files import FileReader
from pipeline.logs.ids import check_ids, identifier, is_ignored
from pipeline.logs.joined import JoinedTable
from pipeline.logs.lines import FILE, MALFORMED, ROW, file_name
from pipeline.logs.listing import Location
from pipeline.logs.times import as_epoch_ms
from pipeline.logs.values import Value, first_of
from pipeline.spark import to_arrow

Parser = Callable[[Value], Column]


@dataclass(frozen=True)
class TableReader:
    spark: SparkSession
    folder: str
    clicks: ClickSettings  # for how ids, times and durations are read, and the share of bad lines
    zone: str

    def read(self, settings: Settings) -> Tables:
        lab = settings.lab
        required: dict[str, Parser] = {"item_id": self._id, "modality": as_name}
        items = self._rows("items", lab.items, required, {"text": identifier, "published": self._time}, settings.items)
        required = {"user_id": self._id, "item_id": self._id, "event_time": self._time, "clicked": _flag}
        duration = partial(as_seconds, unit=self.clicks.duration_unit)
        shown = self._rows("impressions", lab.impressions, required, {"list_id": as_name, "duration": duration})
        shown = shown.where(~is_ignored(F.col("user_id"), self.clicks))
        check_ids("lab.impressions", shown.withColumnRenamed(FILE, "file"))
        known = items.where("fault IS NULL").select("item_id", F.lit(True).alias("known")).distinct()
        unknown = F.when(F.isnull("known"), F.format_string('the item "%s" is not among the items', "item_id"))
        shown = shown.join(known, "item_id", "left").withColumn("fault", F.coalesce("fault", unknown)).drop("known")
        tables = {"items": items, "shown": shown.withColumnRenamed("event_time", "time")}
        if lab.profiles.is_located or (settings.users.source and lab.profiles.columns):
            features = {name: identifier for name in lab.profiles.columns if name != "user_id"}
            if not features:
                raise InputError("lab.profiles names no features. List them under [lab.profiles.columns].")
            tables["profiles"] = self._rows("profiles", lab.profiles, {"user_id": self._id}, features, settings.users)
        return Tables(**{name: self._good(rows) for name, rows in tables.items()})

    def _rows(
        self,
        name: str,
        source: LabTable,
        required: Mapping[str, Parser],
        optional: Mapping[str, Parser],
        of_rounds: ItemSettings | UserSettings | None = None,
    ) -> DataFrame:
        """Read a table into a column for each role, and each row's fault, file and place in that file.

        If `source` names no files and no table, it only adds roles to the one that rounds join, if there is one.
        """
        parsers = {**required, **optional}
        if unknown := sorted(source.columns.keys() - parsers.keys()):
            raise InputError(f"lab.{name}.columns.{unknown[0]} is not a role. Use: {', '.join(parsers)}.")
        shared = of_rounds if of_rounds and of_rounds.source and not source.is_located else None
        given: dict[str, list[Name]] = {role: [role] for role in parsers}
        given |= shared.columns.by_role() if shared else {}
        given |= {role: [_name_or_sql(text)] for role, text in source.columns.items()}

        def standard(fields: Fields) -> DataFrame:
            def find(role: str) -> list[Value]:
                is_needed = any(given[role]) and (role in required or role in source.columns)
                return fields.values(given[role], f"Set lab.{name}.columns.{role}" if is_needed else None)

            if source.where:
                fields.keep(source.where)
            found = {role: find(role) for role in parsers}
            values = {role: first_of(found[role], parse) for role, parse in parsers.items()}
            fault = F.when(fields.exactly(MALFORMED).column.isNotNull(), "it does not have the header's fields")
            for role, value in values.items():
                text = F.coalesce(F.trim(first_of(found[role], lambda one: one.text)), F.lit(""))
                matters = F.lit(role in required) | ~F.lower(text).isin(*BLANKS)
                message = F.format_string('cannot read %s "%.40s"', F.lit(role), text)
                fault = fault.when(value.isNull() & matters, message)
            row = fields.exactly(ROW)
            place = F.coalesce(fields.exactly(FILE).column, F.lit(fields.source)), row.column.cast("string")
            is_text = F.lit(row.type.typeName() == "string")
            table = fields.table.select(*values.values(), fault, *place, is_text)
            return table.toDF(*values, "fault", FILE, ROW, "_is_text")

        wanted = [str(one) for names in given.values() for one in names]
        tables = JoinedTable(self.spark, shared).parts() if shared else self._tables(name, source, wanted)
        return reduce(DataFrame.union, map(standard, tables))

    def _tables(self, name: str, source: LabTable, wanted: list[str]) -> list[Fields]:
        if source.table:
            return [Fields(self.spark.table(source.table), source.table)]
        folder = Location(self.folder)
        pattern = source.files or f"{name}*"
        if not (scans := list(FileReader(self.spark, folder, wanted).read(folder.files(pattern)))):
            raise InputError(f'{self.folder} holds no "{pattern}". Check lab.path and lab.{name}.files.')
        return [Fields(scan.table, f"lab.{name}") for scan in scans]

    def _good(self, rows: DataFrame) -> pd.DataFrame:
        found = to_arrow(rows.drop(FILE, ROW, "_is_text"))
        good = found.filter(found["fault"].is_null()).drop_columns("fault")
        if bad := len(found) - len(good):
            examples = [f"{_place(row)}: {row.fault}" for row in rows.where("fault IS NOT NULL").head(SHOWN)]
            tolerate(examples, bad, len(found), self.clicks.max_bad_share)
        return good.to_pandas()

    def _time(self, value: Value) -> Column:
        time = as_epoch_ms(value, self.zone)
        if self.clicks.time_format:
            time = F.coalesce(as_epoch_ms(value, self.zone, self.clicks.time_format), time)
        return F.when(time.between(0, 2**42), time)  # the years 1970 to 2109

    def _id(self, value: Value) -> Column:
        return as_name(value, integer_ids=self.clicks.integer_ids)


def _name_or_sql(text: str) -> Name:
    return text if re.fullmatch(r"[\w -]*|[^\W\d]\w*(\.\w+)+", text) else Sql(sql=text)


def _flag(value: Value) -> Column:
    word = F.lower(F.trim(F.regexp_replace(value.text, r"[.,]0+$", "")))
    return F.when(word.isin("1", "t", "true", "y", "yes"), True).when(word.isin("0", "f", "false", "n", "no"), False)


def _place(row: Row) -> str:
    """The row's file and line. Spark keeps no line numbers, so a line of text is looked for in its file."""
    uri = file_name(row[FILE])
    if row[ROW] is None:
        return uri
    if not row["_is_text"]:
        return f"{uri}, row {row[ROW]}"
    return f"{uri}, line {next((number for number, line in numbered_lines(uri) if line == row[ROW]), '?')}"
