"""Reads the logs once into a table of users' days, which stays in Spark."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from statistics import median

from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.errors import FeedquotaError, InputError
from pipeline.experiments.caps import CAPPED, Cap, Caps
from pipeline.feed import Feed
from pipeline.logs.context import Located, locate
from pipeline.logs.users import read_users
from pipeline.sequences.survey import Survey
from pipeline.sequences.window import accept, survey_log, take_survey
from pipeline.spark import query, repartition_by_user, to_arrow

_log = logging.getLogger(__name__)

_STRAY_PART = 0.02  # of the median day


@dataclass(frozen=True)
class UserDays:
    table: DataFrame  # as sql/capped_days.sql has it, with each user's `point` and `traits`
    caps: Caps
    contexts: list[str]  # in the order of the table's values: the log's, and then the traits from [users]


class Logs:
    """The logs of consecutive `days`. Where the verdict can do without something, it is only one of the `warnings`."""

    def __init__(self, feed: Feed, days: list[date], *, with_visits: bool) -> None:
        self._feed, self.days = feed, days
        self.warnings: list[str] = []
        cutoff = Cutoff.after(days[-1], feed.settings.timezone)
        self._clicks = survey_log(feed, cutoff, days=len(days))
        self._impressions = self._survey_impressions(cutoff) if with_visits else None

    def has_clicks(self, day: date) -> bool:
        """A few stray rows do not make a day whose log is missing."""
        volumes = [one.clicks for one in self._clicks.days.values() if one.clicks]
        return self._clicks.days[day].clicks > _STRAY_PART * median(volumes)

    def lacks_impressions(self, day: date) -> bool:
        return self._impressions is not None and not self._impressions.days[day].clicks

    @contextmanager
    def user_days(self, salt: str, period_of: dict[date, int], *, in_context: bool) -> Iterator[UserDays]:
        """Those of the days that have a period."""
        with self._feed.spark("sum the users' days"):
            located, traits = self._contexts() if in_context else (Located({}, {}), None)
            events = self._events(sorted(period_of), located)
            table = query("user_days", {"events": events}, periods=[period_of.get(day, -1) for day in self.days])
            table = _with_traits(query("points", {"users": table}, salt=salt), traits, len(located.in_users))
            cached = table.persist(StorageLevel.DISK_ONLY)
            # `query` drops its views, and dropping a view of the cached table itself would empty the cache.
            table = cached.where("TRUE")
            try:
                caps = self._caps(table)
                click_caps, second_caps = ([float(cap.limit) for cap in caps[metric]] for metric in CAPPED)
                capped = query("capped_days", {"user_days": table}, click_caps=click_caps, second_caps=second_caps)
                yield UserDays(capped, caps, [*located.in_log, *located.in_users])
            finally:
                cached.unpersist()

    def _survey_impressions(self, cutoff: Cutoff) -> Survey | None:
        feed = self._feed
        try:
            return accept(feed, take_survey(feed, cutoff, log=feed.settings.impressions, days=len(self.days)))
        except InputError as fault:
            self._do_without("visits", fault)
            return None

    def _contexts(self) -> tuple[Located, DataFrame | None]:
        settings, log = self._feed.settings, self._clicks.log
        partitions = self._clicks.partitions_since(self.days[0])
        try:
            with self._feed.spark("read the contexts"):
                located = locate(settings.context, log, partitions, settings)
                if located.in_log:
                    log.rows_in_context(partitions, list(located.in_log.values()))  # which checks their SQL
                traits = list(located.in_users.values())
                return located, read_users(log.spark, settings, traits) if traits else None
        except FeedquotaError as fault:
            self._do_without("segments by context", fault)
            return Located({}, {}), None

    def _do_without(self, what: str, fault: FeedquotaError) -> None:
        _log.warning("Warning: %s", fault)  # it may quote a user, which a stored page must not
        self.warnings.append(f"There are no {what}, since their data cannot be used. `feedquota doctor` says why.")

    def _events(self, days: list[date], located: Located) -> DataFrame:
        survey, log = self._clicks, self._clicks.log
        start = epoch_ms(log.cutoff.start_of(days[0]))
        rows = log.rows_in_context(survey.partitions_since(days[0]), list(located.in_log.values()))
        clicks = survey.without_erased(rows.where(log.is_on(days)), start)
        shown = self._impressions
        impressions = shown.without_erased(shown.rows_on(days), start) if shown else clicks.limit(0)
        may_repeat = [int(survey.days[day].repeats.total() > 0) for day in self.days]
        tables = {"clicks": clicks, "impressions": impressions}
        events = query("user_events", tables, first_day=self.days[0], may_repeat=may_repeat)
        return repartition_by_user(events, survey.count_on(days))

    def _caps(self, table: DataFrame) -> Caps:
        bins = to_arrow(query("day_histograms", {"user_days": table}))
        day, metric, value, users = (bins[name].to_numpy() for name in ("day", "metric", "value", "users"))
        masks = {name: [(metric == name) & (day == number) for number in range(len(self.days))] for name in CAPPED}
        return {name: [Cap.of(value[own], users[own]) for own in by_day] for name, by_day in masks.items()}


def _with_traits(table: DataFrame, users: DataFrame | None, count: int) -> DataFrame:
    unknown = F.array_repeat(F.lit(None).cast("string"), count)
    if users is None:
        return table.withColumn("traits", unknown)
    known = users.where(~F.col("is_ambiguous")).select("user_id", F.col("context").alias("traits"))
    return table.join(known, "user_id", "left").withColumn("traits", F.coalesce("traits", unknown))
