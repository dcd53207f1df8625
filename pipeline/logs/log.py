"""The click log as one table of clicks, wherever it is kept."""

import re
from collections import defaultdict
from collections.abc import Collection
from datetime import date
from functools import cached_property, partial, reduce
from itertools import chain
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline import revisions
from pipeline.config.clicks import LONGEST_USER_ID, MOST_DAILY_CLICKS, ClickSettings, plain_name
from pipeline.cutoff import DAY, Cutoff, days_between, epoch_ms
from pipeline.digest import digest
from pipeline.errors import InputError
from pipeline.logs.columns import standard_columns
from pipeline.logs.erased import without_erased
from pipeline.logs.files import ADDED, File, list_files, read_files
from pipeline.spark import query
from pipeline.workdir.erasures import Erasures

# A partition is a dt= value. A log that has none is the single partition None.
Partition = date | None

_FILE_TABLES = {"parquet", "orc", "csv", "json", "avro"}  # other kinds can delete rows and leave the files alone


class ClickLog:
    """The log's partitions that can hold clicks from `first_day` up to `cutoff`."""

    def __init__(
        self,
        spark: SparkSession,
        settings: ClickSettings,
        tokens: Collection[str],
        first_day: date,
        cutoff: Cutoff,
        erasures: Erasures,
    ) -> None:
        if settings.source is None:
            raise InputError("The config names no click log. Set clicks.path, clicks.table or clicks.query.")
        self.spark, self.settings, self.source = spark, settings, settings.source
        self.tokens = sorted(tokens)
        self.cutoff, self._erasures = cutoff, erasures
        self.days = days_between(first_day, cutoff.day)
        # Partitions may follow another time zone, or the time of arrival.
        self._partition_days = days_between(first_day - DAY, cutoff.day + DAY)

    @cached_property
    def reading(self) -> str:
        """A hash of the settings and the code that decide what a row means."""
        chosen = self.settings.model_dump(include={"columns", "format", "time_format", "ignore_modalities"})
        return digest(chosen, self.tokens, self.cutoff.zone.key, *revisions.in_name(revisions.SEQUENCES))

    @cached_property
    def listings(self) -> dict[Partition, list[File] | None]:
        """Each partition's files, or None where only a scan can tell whether it has changed."""
        if self.settings.query:
            return {None: None}
        files = self._table_files() if self.settings.table else list_files(self.source)
        if files is None:
            return dict.fromkeys(self._partition_days if self._table_is_partitioned else [None])
        listings = defaultdict(list)
        for file in files:
            listings[self._partition_of(file)].append(file)
        return {day: files for day, files in listings.items() if day is None or day in self._partition_days}

    def name_of(self, partition: Partition) -> str:
        return self.source if partition is None else f"{self.source}/{self.settings.partition_column}={partition}"

    def rows(self, partitions: Collection[Partition]) -> DataFrame:
        """Every row of `partitions`, good or bad, as sql/clicks.sql describes it."""
        lookup = {plain_name(token): index for index, token in enumerate(self.tokens)}
        lookup = dict.fromkeys(map(plain_name, self.settings.ignore_modalities), -1) | lookup
        tokens = F.create_map(*map(F.lit, chain.from_iterable(lookup.items())))
        log = {"log": self._scan(partitions)}
        return query("clicks", log, tokens=tokens, names=self.tokens, longest_user_id=LONGEST_USER_ID)

    def clicks(self, partitions: Collection[Partition], since: date) -> DataFrame:
        """The good clicks of `partitions` from the start of `since` to the cutoff, as sql/good_clicks.sql has them."""
        start, end = epoch_ms(self.cutoff.start_of(since)), epoch_ms(self.cutoff.instant)
        good = query("good_clicks", {"clicks": self.rows(partitions)}, start=start, end=end, most=MOST_DAILY_CLICKS)
        return without_erased(good, self._erasures, start)

    def _scan(self, partitions: Collection[Partition]) -> DataFrame:
        settings = self.settings
        if not partitions:
            tables = [
                self.spark.range(0).select(*(F.lit("").alias(name) for name in settings.columns.required().values()))
            ]
        elif settings.query:
            tables = [self._run_query(settings.query)]
        elif settings.table:
            tables = [self.spark.table(settings.table)]
        else:
            files = [file for partition in partitions for file in self.listings[partition] or []]
            wanted = [plain_name(name) for name in settings.columns.model_dump().values()]
            tables = read_files(self.spark, files, self.source, wanted, settings.format)
        log = reduce(DataFrame.union, (standard_columns(table, settings, self.source) for table in tables))
        if settings.table and self._table_is_partitioned:
            return log.where(F.col("partition_day").isin(*partitions))
        return log.withColumn("partition_day", F.lit(None).cast("date")) if list(self.listings) == [None] else log

    def _run_query(self, text: str) -> DataFrame:
        folder = self.settings.path or ""
        for view, pattern in self.settings.views.items():
            files = list_files(folder, pattern)
            if not files:
                raise InputError(f'{folder} holds no "{pattern}". Check clicks.path and clicks.views.{view}.')
            tables = read_files(self.spark, files, folder, file_format=self.settings.format)
            union = partial(DataFrame.unionByName, allowMissingColumns=True)
            reduce(union, (table.drop(*ADDED) for table in tables)).createOrReplaceTempView(view)
        start, end = self.cutoff.start_of(self.days[0]), self.cutoff.instant
        return self.spark.sql(text, args={"start": start, "end": end})

    @cached_property
    def _table_is_partitioned(self) -> bool:
        wanted = plain_name(self.settings.partition_column)
        columns = self.spark.catalog.listColumns(self.source)
        return any(column.isPartition and plain_name(column.name) == wanted for column in columns)

    def _table_files(self) -> list[File] | None:
        """None unless the table's rows are exactly those of the files under its folder."""
        self.spark.catalog.refreshTable(self.source)
        described = self.spark.sql("DESCRIBE TABLE EXTENDED IDENTIFIER(:table)", args={"table": self.source})
        facts = {row.col_name: row.data_type for row in described.collect()}
        if not self._table_is_partitioned or facts.get("Provider", "").lower() not in _FILE_TABLES:
            return None

        def spelled(uri: str) -> str:
            return re.sub(r"^file:/+", "file:///", unquote(uri))

        registered = set(map(spelled, self.spark.table(self.source).inputFiles()))
        files = [file for file in list_files(spelled(facts["Location"])) if file.uri in registered]
        return files if len(files) == len(registered) and all(map(self._partition_of, files)) else None

    def _partition_of(self, file: File) -> Partition:
        values = re.findall(rf"/{self.settings.partition_column}=([^/]+)(?=/)", file.uri)
        if not values or values[-1] == "__HIVE_DEFAULT_PARTITION__":
            return None
        try:
            return date.fromisoformat(values[-1])
        except ValueError:
            raise InputError(
                f'{file.uri}: the partition "{values[-1]}" is not a date. Name it as YYYY-MM-DD or YYYYMMDD, '
                "or point clicks.partition_column at another column."
            ) from None
