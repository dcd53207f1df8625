"""A log as one table of clicks, wherever it is kept. An impression log is read as if each row were a click."""

from collections.abc import Collection
from datetime import date
from functools import reduce
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame, SparkSession

from pipeline import revisions
from pipeline.config.clicks import BLANKS, LONGEST_USER_ID, MOST_DAILY_CLICKS, ClickSettings, plain_name
from pipeline.cutoff import DAY, Cutoff, days_between, epoch_ms
from pipeline.digest import digest
from pipeline.errors import InputError
from pipeline.logs.columns import find_roles, standard_columns
from pipeline.logs.erased import without_erased
from pipeline.logs.fields import Fields
from pipeline.logs.partitions import Partition
from pipeline.logs.sources import open_source
from pipeline.spark import query
from pipeline.workdir.erasures import Erasures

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
        self,
        spark: SparkSession,
        settings: ClickSettings,
        tokens: Collection[str],
        first_day: date,
        cutoff: Cutoff,
        erasures: Erasures,
    ) -> None:
        self.spark, self.settings, self.name = spark, settings, str(settings.source)
        self.tokens = sorted(tokens)
        self.cutoff, self._erasures = cutoff, erasures
        self.reading = reading_of(settings, self.tokens, cutoff.zone)
        self.days = days_between(first_day, cutoff.day)
        # Partitions may follow another time zone, or the time of arrival.
        partition_days = days_between(first_day - DAY, cutoff.day + DAY)
        self.source = open_source(spark, settings, partition_days, (cutoff.start_of(first_day), cutoff.instant))
        self._rows: dict[frozenset[Partition], DataFrame] = {}

    def name_of(self, day: date) -> str:
        """That day's folder, if it has just one."""
        folder = f"{self.name}/{self.settings.partition_column}={day}"
        return folder if f"{folder}/" in str(self.source.states.get(day)) else f"{self.name}, {day}"

    def require_columns(self, partitions: Collection[Partition]) -> None:
        """Explains an empty or bad log by a column that no file has, if that is so."""
        faults = []
        for fields in self.source.read(partitions) if partitions else ():
            try:
                find_roles(fields, self.settings, strictly=True)
                return
            except InputError as fault:
                faults.append(fault)
        if faults:
            raise faults[0]

    def rows(self, partitions: Collection[Partition]) -> DataFrame:
        """Every row of `partitions`, good or bad, as sql/clicks.sql describes it."""
        if (key := frozenset(partitions)) not in self._rows:
            lookup = {plain_name(token): index for index, token in enumerate(self.tokens)}
            lookup = dict.fromkeys(map(plain_name, self.settings.ignore_modalities), -1) | lookup
            log = {"log": self._scan(sorted(key, key=str))}
            self._rows[key] = query(
                "clicks", log, tokens=lookup, blanks=list(BLANKS), names=self.tokens, longest_user_id=LONGEST_USER_ID
            )
        return self._rows[key]

    def clicks(self, partitions: Collection[Partition], since: date) -> DataFrame:
        """The good clicks of `partitions` from the start of `since` to the cutoff, as sql/good_clicks.sql has them."""
        start, end = epoch_ms(self.cutoff.start_of(since)), epoch_ms(self.cutoff.instant)
        good = query("good_clicks", {"clicks": self.rows(partitions)}, start=start, end=end, most=MOST_DAILY_CLICKS)
        return self.without_erased(good, start)

    def without_erased(self, rows: DataFrame, start: int = 0) -> DataFrame:
        return without_erased(rows, self._erasures, start, integer_ids=self.settings.integer_ids)

    def _scan(self, partitions: list[Partition]) -> DataFrame:
        zone = (self.settings.timezone or self.cutoff.zone).key
        if tables := list(self.source.read(partitions) if partitions else ()):
            return reduce(DataFrame.union, (standard_columns(fields, self.settings, zone) for fields in tables))
        nothing = self.spark.range(0).selectExpr("'' AS user_id", "0 AS event_time", "'' AS modality")
        return standard_columns(Fields(nothing, self.name), ClickSettings(), zone)
