"""Counts what each user was shown and clicked. Only the days that are new or have changed are read from the logs."""

import logging
from datetime import date

from pyspark.sql import DataFrame

from pipeline import revisions
from pipeline.artefacts.catalog import artefact_name
from pipeline.artefacts.drafts import Draft
from pipeline.artefacts.manifests import Exposures
from pipeline.cutoff import Cutoff
from pipeline.digest import digest
from pipeline.feed import Feed
from pipeline.models.days import date_of, day_number
from pipeline.sequences.survey import Survey
from pipeline.sequences.window import accept, take_survey
from pipeline.spark import query, write_parquet

_log = logging.getLogger(__name__)

_NO_EXPOSURES = (
    "SELECT '' AS user_id, ARRAY(0) AS day, ARRAY(0Y) AS token, ARRAY(0) AS shown, ARRAY(0) AS clicked LIMIT 0"
)


class ExposureWindow:
    """Both logs, surveyed over the days that both reach."""

    def __init__(self, feed: Feed, cutoff: Cutoff, *, rebuild: bool) -> None:
        self._feed, self._cutoff, self._rebuild = feed, cutoff, rebuild
        log = feed.settings.impressions
        days = min(one.lookback_days for one in feed.settings.logs)
        self._impressions = accept(feed, take_survey(feed, cutoff, log=log, days=days, rescan=rebuild))
        self._clicks = take_survey(feed, cutoff, days=days)  # the sequences stage judges it
        if cutoff.ends_day and not self._impressions.days[cutoff.day].clicks:
            _log.warning("Warning: %s has no impressions on %s, so the rates leave it out.", log.source, cutoff.day)
        self._fingerprints = _fingerprints(self._impressions, self._clicks)
        self._inputs = [list(self._fingerprints.items()), revisions.VOLUMES]
        self.name = artefact_name(cutoff, self._inputs)

    def build(self, ticket: int) -> Exposures:
        artefacts = self._feed.artefacts
        return artefacts.build(Exposures, self._cutoff, self._inputs, self._write, ticket=ticket, rebuild=self._rebuild)

    def _write(self, draft: Draft[Exposures]) -> Exposures:
        base = None if self._rebuild else self._load_base()
        kept = self._days_as_in(base) if base else []
        counted = [day for day in self._fingerprints if day not in kept]
        with self._feed.spark("count the exposures") as spark:
            earlier = spark.read.parquet(self._feed.artefacts.data.uri(base)) if base else spark.sql(_NO_EXPOSURES)
            write_parquet(self._merged(earlier, kept, counted), draft.uri)
            if first := draft.first_build:
                totals = {"shown": first.shown, "clicked": first.clicked}
            else:
                totals = self._totals(spark.read.parquet(draft.uri))
        return draft.manifest(
            shown=totals["shown"],
            clicked=totals["clicked"],
            tokens=self._impressions.log.tokens,
            fingerprints=self._fingerprints,
            volumes=self._impressions.volumes,
            counted_days=len(counted),
        )

    def _load_base(self) -> Exposures | None:
        """Exposures to take days from. Any with the same fingerprint is safe, and those up to this cutoff have most."""
        up_to_this_cutoff = f"{self._cutoff.label}~"
        return self._feed.artefacts.load_latest(
            Exposures, lambda earlier: bool(self._days_as_in(earlier)), up_to_this_cutoff
        )

    def _days_as_in(self, earlier: Exposures) -> list[date]:
        return [day for day, fingerprint in self._fingerprints.items() if earlier.fingerprints.get(day) == fingerprint]

    def _merged(self, earlier: DataFrame, kept: list[date], counted: list[date]) -> DataFrame:
        surveys = {"impressions": self._impressions, "clicks": self._clicks}
        tables = {name: survey.clicks_on(counted) for name, survey in surveys.items()} | {"earlier": earlier}
        return query("exposures", tables, kept=list(map(day_number, kept)), counted=list(map(day_number, counted)))

    def _totals(self, written: DataFrame) -> dict[str, dict[date, list[int]]]:
        tokens = self._clicks.log.tokens
        totals = {column: {day: [0] * len(tokens) for day in self._fingerprints} for column in ("shown", "clicked")}
        for row in query("exposure_totals", {"exposures": written}).collect():
            for column, by_day in totals.items():
                by_day[date_of(row.day)][row.token] = row[column]
        return totals


def _fingerprints(impressions: Survey, clicks: Survey) -> dict[date, str]:
    """A hash of both logs' rows, for each day that has impressions."""
    surveys = impressions, clicks
    readings = [survey.log.reading for survey in surveys]
    by_log = [survey.fingerprints for survey in surveys]
    return {
        day: digest(readings, [own[str(day)] for own in by_log], revisions.EXPOSURES)
        for day, found in impressions.days.items()
        if found.clicks
    }
