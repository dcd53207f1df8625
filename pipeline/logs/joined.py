"""Reads the tables that are joined to a log: items and users."""

from collections.abc import Sequence
from functools import cached_property, partial, reduce

from pyspark.sql import Column, DataFrame, SparkSession

from pipeline.config.tables import ItemSettings, Name, Names, UserSettings
from pipeline.errors import InputError
from pipeline.logs.columns import as_name, context_values
from pipeline.logs.fields import Fields
from pipeline.logs.files import FileReader
from pipeline.logs.lines import MALFORMED
from pipeline.logs.listing import File, Location
from pipeline.logs.values import first_of


class JoinedTable:
    def __init__(self, spark: SparkSession, settings: ItemSettings | UserSettings) -> None:
        self.spark, self.settings = spark, settings
        self.name = f"[{settings.section}] {settings.source}"

    @cached_property
    def files(self) -> list[File] | None:
        """None for a catalog's table, of which only a scan can tell whether it has changed."""
        settings = self.settings
        if settings.path is None:
            return None
        try:
            return Location(settings.path).files(settings.files, settings.exclude)
        except InputError as error:
            raise type(error)(f"{settings.section}.path: {error}") from None

    def parts(self) -> list[Fields]:
        """Its rows that meet `where`, as a table for each group of files that are alike."""
        settings = self.settings
        if self.files is None:
            self.spark.catalog.refreshTable(str(settings.table))
            parts = [Fields(self.spark.table(str(settings.table)), self.name)]
        else:
            reader = FileReader(self.spark, Location(str(settings.path)), settings.columns.plain_names, settings)
            parts = [Fields(scan.table, scan.name) for scan in reader.read(self.files)]
        if not parts:
            raise self.empty_error()
        for fields in parts if settings.where else ():
            fields.keep(str(settings.where))
        return parts

    def rows(self, *, integer_ids: bool, context: Sequence[Names] = ()) -> DataFrame:
        """A column of text for each role, null where it is blank, and `malformed` and `context`."""
        section = self.settings.section
        roles = self.settings.columns.by_role()

        def standard(fields: Fields) -> DataFrame:
            def read(role: str, names: Sequence[Name]) -> Column:
                way_out = f"Set {section}.columns.{role} to its name"
                as_text = partial(as_name, integer_ids=integer_ids and role in ("item_id", "user_id"))
                return first_of(fields.values(names, way_out), as_text).alias(role)

            columns = [read(role, names) for role, names in roles.items()]
            columns.append(context_values(fields, context).alias("context"))
            return fields.table.select(*columns, fields.exactly(MALFORMED).column.isNotNull().alias("malformed"))

        return reduce(DataFrame.union, map(standard, self.parts()))

    def empty_error(self) -> InputError:
        section = self.settings.section
        narrowing = [name for name in ("files", "exclude", "where") if name in self.settings.model_fields_set]
        checks = " and ".join(f"{section}.{name}" for name in ("table" if self.files is None else "path", *narrowing))
        return InputError(f"{self.name} is empty. Rerun once it has been written, or check {checks}.")
