"""A log as one table of clicks, wherever it is kept. An impression log is read as if each row were a click."""

from collections.abc import Callable, Collection
from datetime import date
from functools import reduce
from zoneinfo import ZoneInfo

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline import revisions
from pipeline.config.clicks import BLANKS, LONGEST_USER_ID, ClickSettings, normalise_name
from pipeline.cutoff import DAY, Cutoff, days_between, runs_of
from pipeline.digest import digest
from pipeline.errors import InputError
from pipeline.logs.columns import find_roles, standard_columns
from pipeline.logs.fields import Fields
from pipeline.logs.lines import file_name
from pipeline.logs.partitions import PARTITION_DAY, Partition
from pipeline.logs.sources import FileSource, Source, open_source
from pipeline.spark import query

_WHAT_A_ROW_MEANS = {"columns", "format", "time_format", "ignore_modalities"}
# These count only where they are set, so that snapshots from before they existed keep their names.
_AND_IF_SET = {"where", "timezone", "duration_unit", "ignore_users", "integer_ids"}


def reading_of(settings: ClickSettings, tokens: list[str], zone: ZoneInfo) -> str:
    """A hash of the settings and the code that decide what a row means."""
    chosen = settings.model_dump(include=_WHAT_A_ROW_MEANS)
    chosen |= settings.model_dump(include=_AND_IF_SET, exclude_defaults=True)
    return digest(chosen, tokens, zone.key, *revisions.in_name(revisions.SEQUENCES))


class ClickLog:
    """The log's partitions that can hold clicks from `first_day` up to `cutoff`."""

    def __init__(
        self, spark: SparkSession, settings: ClickSettings, tokens: Collection[str], first_day: date, cutoff: Cutoff
    ) -> None:
        self.spark, self.settings, self.cutoff = spark, settings, cutoff
        self.name = str(settings.source)
        self.tokens = sorted(tokens)
        self.reading = reading_of(settings, self.tokens, cutoff.zone)
        self.days = days_between(first_day, cutoff.day)
        # Partitions may follow another time zone, or the time of arrival.
        partition_days = days_between(first_day - DAY, cutoff.day + DAY)
        self.source = open_source(spark, settings, partition_days, (cutoff.start_of(first_day), cutoff.instant))
        self._rows: dict[tuple[frozenset[Partition], frozenset[str] | None], DataFrame] = {}

    def survey_key(self, *subject: object) -> str:
        return digest(self.name, self.reading, revisions.SURVEYS, *subject)

    def name_of(self, day: date) -> str:
        """That day's folder, if it has just one."""
        folder = f"{self.name}/{self.settings.partition_column}={day}"
        return folder if f"{folder}/" in str(self.source.states.get(day)) else f"{self.name}, {day}"

    def require_columns(self, partitions: Collection[Partition]) -> None:
        """Raise if no file has the required columns, which would explain an empty or bad log."""
        faults = []
        for fields in self.source.read(partitions) if partitions else ():
            try:
                find_roles(fields, self.settings, strictly=True)
                return
            except InputError as fault:
                faults.append(fault)
        if faults:
            raise faults[0]

    def marks(self, partition: Partition) -> set[str]:
        """A hash for each part of a partition that can be read alone. Empty if only a scan can tell what changed."""
        if isinstance(self.source, FileSource):
            return {file.mark for file in self.source.states[partition]}
        state = self.source.states[partition]
        return {digest(state)} if state else set()

    def marks_of_files(self, partition: Partition, uris: set[str]) -> set[str] | None:
        """The marks of the files that rows name in `file`. None if the partition cannot be read without them."""
        files = self.source.states[partition] if isinstance(self.source, FileSource) else []
        names = set(map(file_name, uris))
        marks = {file.mark for file in files if file.name in names}
        return marks if len(marks) == len(uris) else None

    def rows(self, partitions: Collection[Partition], marks: frozenset[str] | None = None) -> DataFrame:
        """Every row of `partitions`, good or bad, as sql/clicks.sql describes it. `marks` choose among their files."""
        source = self.source
        if isinstance(source, FileSource):
            marks = frozenset().union(*map(self.marks, partitions)) if marks is None else marks
            source = source.only(marks)
        key = frozenset(partitions), marks if source is not self.source else None
        if key not in self._rows:
            lookup = {normalise_name(token): index for index, token in enumerate(self.tokens)}
            lookup = dict.fromkeys(map(normalise_name, self.settings.ignore_modalities), -1) | lookup
            log = {"log": self._scan(source, sorted(partitions, key=str))}
            self._rows[key] = query(
                "clicks", log, tokens=lookup, blanks=list(BLANKS), names=self.tokens, longest_user_id=LONGEST_USER_ID
            )
        return self._rows[key]

    def grouped(self, rows: DataFrame, group: Callable[[DataFrame], DataFrame]) -> DataFrame:
        """Apply `group`, which keeps file and partition_day. To read days from file names before it is slow."""
        if not isinstance(self.source, FileSource):
            return group(rows)
        groups = group(rows.withColumn("partition_day", F.lit(None).cast("date")))
        return self.source.with_days(groups, F.col("file")).withColumn("partition_day", F.col(PARTITION_DAY))

    def is_on(self, days: Collection[date]) -> Column:
        """Whether a row's time is on one of the days."""
        spans = [self.cutoff.span_ms(run[0], run[-1]) for run in runs_of(days)]
        return F.expr(" OR ".join(f"time >= {start} AND time < {end}" for start, end in spans) or "FALSE")

    def _scan(self, source: Source, partitions: list[Partition]) -> DataFrame:
        zone = (self.settings.timezone or self.cutoff.zone).key
        if tables := list(source.read(partitions) if partitions else ()):
            return reduce(DataFrame.union, (standard_columns(fields, self.settings, zone) for fields in tables))
        nothing = self.spark.range(0).selectExpr("'' AS user_id", "0 AS event_time", "'' AS modality")
        return standard_columns(Fields(nothing, self.name), ClickSettings(), zone)
