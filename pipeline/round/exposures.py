"""Counts what each user was shown and clicked. Only the days that are new or have changed are read from the logs."""

import logging
from contextlib import suppress
from datetime import date, timedelta

from pyspark.sql import DataFrame, SparkSession

from pipeline import revisions
from pipeline.cutoff import Cutoff
from pipeline.digest import digest
from pipeline.errors import Damaged
from pipeline.feed import Feed
from pipeline.logs.survey import Survey
from pipeline.logs.window import accept, take_survey
from pipeline.models.days import EPOCH, day_number
from pipeline.spark import query, write_parquet
from pipeline.workdir.artefacts import Attempt
from pipeline.workdir.manifests import Exposures

_log = logging.getLogger(__name__)

_NO_EXPOSURES = (
    "SELECT '' AS user_id, ARRAY(0) AS day, ARRAY(0Y) AS token, ARRAY(0) AS shown, ARRAY(0) AS clicked LIMIT 0"
)

_Totals = dict[str, dict[date, list[int]]]


class ExposureWindow:
    """Both logs, surveyed over the days that both reach."""

    def __init__(self, feed: Feed, cutoff: Cutoff, *, rebuild: bool) -> None:
        self._feed, self._cutoff, self._rebuild = feed, cutoff, rebuild
        log, days = feed.settings.impressions, min(one.lookback_days for one in feed.settings.logs)
        self._impressions = accept(feed, take_survey(feed, cutoff, log=log, days=days, rescan=rebuild))
        self._clicks = take_survey(feed, cutoff, days=days)  # the sequences stage judges it
        if cutoff.ends_day and not self._impressions.days[cutoff.day].clicks:
            _log.warning("Warning: %s has no impressions on %s, so the rates leave it out.", log.source, cutoff.day)
        self._fingerprints = _fingerprints(self._impressions, self._clicks)
        self.name = f"{cutoff.label}-{digest(list(self._fingerprints.items()), revisions.VOLUMES)}"

    def exposures(self) -> Exposures:
        artefacts = self._feed.workdir.artefacts
        if not self._rebuild and (finished := artefacts.reusable(Exposures, self.name)):
            return finished
        base = None if self._rebuild else self._find_base()
        kept = self._days_as_in(base) if base else []
        counted = [day for day in self._fingerprints if day not in kept]
        attempt = artefacts.begin(Exposures, self.name, self._cutoff)
        with self._feed.spark("count the exposures") as spark:
            earlier = spark.read.parquet(artefacts.data_uri(base)) if base else spark.sql(_NO_EXPOSURES)
            write_parquet(self._merged(earlier, kept, counted), artefacts.data_uri(attempt))
            totals = self._totals_as_first_built() or self._totals(spark, attempt)
        return artefacts.commit(
            Exposures(
                **attempt.finish(),
                **totals,
                users=artefacts.count_rows(attempt),
                tokens=self._impressions.log.tokens,
                fingerprints=self._fingerprints,
                volumes=self._impressions.volumes,
                counted_days=len(counted),
            )
        )

    def _find_base(self) -> Exposures | None:
        """Any day with the same fingerprint is safe to reuse. Those up to this cutoff have the most."""
        up_to_this_cutoff = f"{self._cutoff.label}~"
        return self._feed.workdir.artefacts.latest_reusable(
            Exposures, lambda earlier: bool(self._days_as_in(earlier)), up_to_this_cutoff
        )

    def _days_as_in(self, earlier: Exposures) -> list[date]:
        return [day for day, fingerprint in self._fingerprints.items() if earlier.fingerprints.get(day) == fingerprint]

    def _merged(self, earlier: DataFrame, kept: list[date], counted: list[date]) -> DataFrame:
        surveys = {"impressions": self._impressions, "clicks": self._clicks}
        tables = {name: survey.clicks_on(counted) for name, survey in surveys.items()} | {"earlier": earlier}
        return query("exposures", tables, kept=list(map(day_number, kept)), counted=list(map(day_number, counted)))

    def _totals(self, spark: SparkSession, attempt: Attempt) -> _Totals:
        written, tokens = spark.read.parquet(self._feed.workdir.artefacts.data_uri(attempt)), self._clicks.log.tokens
        totals = {column: {day: [0] * len(tokens) for day in self._fingerprints} for column in ("shown", "clicked")}
        for row in query("exposure_totals", {"exposures": written}).collect():
            for column, by_day in totals.items():
                by_day[EPOCH + timedelta(row.day)][row.token] = row[column]
        return totals

    def _totals_as_first_built(self) -> _Totals | None:
        """Summed again without erased users, they would change everybody else's quota under the same name."""
        workdir = self._feed.workdir
        with suppress(Damaged):
            if workdir.erasures.latest and (first := workdir.artefacts.find(Exposures, self.name)):
                return {"shown": first.shown, "clicked": first.clicked}
        return None


def _fingerprints(impressions: Survey, clicks: Survey) -> dict[date, str]:
    """Of the days that have impressions."""
    surveys = impressions, clicks
    readings, by_log = [survey.log.reading for survey in surveys], [survey.fingerprints for survey in surveys]
    return {
        day: digest(readings, [own[str(day)] for own in by_log], revisions.EXPOSURES)
        for day, found in impressions.days.items()
        if found.clicks
    }
