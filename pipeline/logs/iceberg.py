"""An Iceberg table as a log. Its own metadata says which days have changed, and no data file is opened for that."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, date, datetime, time
from functools import cached_property, reduce
from operator import or_

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.cutoff import DAY, runs_of
from pipeline.logs.fields import Fields
from pipeline.logs.partitions import PARTITION_DAY, Partition, day_columns, in_partitions, with_partition_day

# What tells one entry of `files` from another. Deletion vectors share a file, and differ by their place in it.
_IDENTITY = ("file_path", "file_size_in_bytes", "record_count", "content_offset", "referenced_data_file")
_ONE_PART = re.compile(r"\s*(`([^`]|``)+`|[^.`]+)\s*")


class IcebergSource:
    """An Iceberg table, partitioned by a column that names the day, or by the days or hours of a time."""

    def __init__(self, table: DataFrame, name: str, partition_column: str, days: list[date]) -> None:
        self._table, self._name, self._days = table, name, days
        self._files = table.sparkSession.table(f"{_qualified(table.sparkSession, name)}.files")  # also those of deletes
        partition = self._files.select("partition.*").columns if "partition" in self._files.columns else []
        self._day_names = day_columns([field for field in partition if field in table.columns], partition_column)
        # Iceberg names such a field after its column and its unit.
        by_time = [re.fullmatch(r"(.+)_(day|hour)", field) for field in partition if field not in table.columns]
        timed = [match for match in by_time if match and match[1] in table.columns and not self._day_names]
        self._time = timed[0][1] if timed else None
        self._units = [match[2] for match in timed if match[1] == self._time]

    @cached_property
    def _groups(self) -> list[T.Row]:
        """The files by day and by the layout that they were written in."""
        files = with_partition_day(self._files, self._day_names, lambda name: F.col("partition")[name])
        if self._time:
            files = files.withColumn(PARTITION_DAY, F.coalesce(*map(self._day_of_unit, self._units)))
        values = F.struct(*(F.col("partition")[name].alias(name) for name in self._day_names), F.lit(0))
        entry = F.xxhash64(*(column for column in _IDENTITY if column in files.columns))
        fingerprint = F.struct(F.count("*"), F.sum(entry.cast("decimal(38, 0)")).cast("string"))  # XOR cancels twins
        groups = files.where(in_partitions([None, *self._days])).groupBy(F.col(PARTITION_DAY).alias("day"), "spec_id")
        return groups.agg(fingerprint.alias("files"), F.collect_set(values).alias("values")).collect()

    def _day_of_unit(self, unit: str) -> Column:
        value = F.col("partition")[f"{self._time}_{unit}"]
        return value if unit == "day" else F.date_from_unix_date(F.floor(value / 24).cast("int"))

    @cached_property
    def _of_any_day(self) -> list[T.Row]:
        """The files in a layout without days, which may hold or delete rows of every day."""
        with_days = {group.spec_id for group in self._groups if group.day}
        return sorted(group.files for group in self._groups if group.spec_id not in with_days)

    @cached_property
    def states(self) -> Mapping[Partition, object]:
        files = defaultdict[Partition, list[T.Row]](list)
        for group in self._groups:
            files[group.day].append(group.files)
        partitions = [None, *self._days] if self._of_any_day and (self._day_names or self._time) else list(files)
        # A column can be renamed or dropped without any file changing.
        shared = self._name, self._table.schema.simpleString(), self._of_any_day
        return {partition: (*shared, sorted(files[partition])) for partition in partitions}

    def read(self, partitions: Collection[Partition]) -> Iterable[Fields]:
        table = self._by_time(partitions) if self._time else self._by_value(partitions)
        return [Fields(table.where(in_partitions(partitions)), self._name)]

    def _by_value(self, partitions: Collection[Partition]) -> DataFrame:
        """Filter by the partitions' values as they are spelled, since Iceberg prunes only by plain comparisons."""
        table = with_partition_day(self._table, self._day_names)
        for name in () if self._of_any_day else self._day_names:
            values = {value[name] for group in self._groups if group.day in partitions for value in group["values"]}
            column = F.col(name)
            table = table.where(column.isin(list(values - {None})) | (column.isNull() & F.lit(None in values)))
        return table

    def _by_time(self, partitions: Collection[Partition]) -> DataFrame:
        """Filter by ranges of time. Iceberg's days are those of UTC, or of the wall clock if there is no zone."""
        column = F.col(f"`{self._time}`")
        kind = self._table.schema[str(self._time)].dataType
        is_instant = isinstance(kind, T.TimestampType)

        def start_of(day: date) -> Column:
            return F.lit(datetime.combine(day, time(), UTC)) if is_instant else F.lit(str(day)).cast(kind)

        runs = runs_of(filter(None, partitions))
        ranges = [(column >= start_of(run[0])) & (column < start_of(run[-1] + DAY)) for run in runs]
        table = self._table.where(reduce(or_, ranges, column.isNull() & F.lit(None in partitions)))
        if is_instant:
            day = F.date_from_unix_date(F.floor(F.unix_seconds(column) / DAY.total_seconds()).cast("int"))
        else:
            day = column.cast("date")
        return table.withColumn(PARTITION_DAY, day)


def _qualified(spark: SparkSession, name: str) -> str:
    """Give a bare name its catalog and namespace. Spark would take clicks.files for a table in "clicks"."""
    if not _ONE_PART.fullmatch(name):
        return name
    parts = f"`{spark.catalog.currentCatalog()}`", spark.catalog.currentDatabase(), name
    return ".".join(filter(None, parts))
