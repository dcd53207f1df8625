"""Runs the daily round for each day of a range."""

from collections.abc import Iterator
from datetime import date

from pipeline.config import Settings
from pipeline.cutoff import Cutoff, days_between
from pipeline.errors import InputError, Refused
from pipeline.logs.window import survey_day
from pipeline.reporting.progress import progress_bar
from pipeline.round import stages
from pipeline.round.publish import publish
from pipeline.round.report import reporting_failure
from pipeline.round.run import require_redis
from pipeline.workdir import Json, Workdir


class _ReadOnlyWorkdir(Workdir):
    """Keeps new surveys in memory, so that a dry run scans each partition once and writes nothing."""

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._surveys: dict[str, Json] = {}

    def survey(self, key: str) -> Json | None:
        return self._surveys.get(key) or super().survey(key)

    def save_survey(self, key: str, survey: Json) -> None:
        self._surveys[key] = survey


def plan_backfill(
    settings: Settings, first: date, last: date, *, rebuild: bool, allow_empty_day: bool
) -> Iterator[Json]:
    workdir = _ReadOnlyWorkdir(settings.workdir)
    for cutoff in _cutoffs(settings, first, last):
        survey = survey_day(settings, workdir, cutoff, allow_empty_day=allow_empty_day)
        version = stages.version_for(settings, survey)
        done = workdir.find("quotas", version) and not rebuild
        yield {"day": str(cutoff.day), "action": "skip" if done else "build", "version": version}


def backfill(
    settings: Settings, first: date, last: date, *, rebuild: bool, allow_empty_day: bool, allow_drift: bool
) -> Iterator[Json]:
    """A refusal keeps its day from going live, but not later days from being built. The first is raised at the end."""
    cutoffs, refusals = _cutoffs(settings, first, last), []
    require_redis(settings)
    workdir = Workdir(settings.workdir)
    with progress_bar("Backfill", len(cutoffs)) as advance:
        for cutoff in cutoffs:
            with reporting_failure(settings):
                sequences = stages.sequences(settings, cutoff, allow_empty_day=allow_empty_day, rebuild=rebuild)
                ref = stages.quotas(settings, stages.scores(settings, sequences, rebuild=rebuild), rebuild=rebuild)
            quotas = workdir.open("quotas", ref)
            action = "built" if quotas.built_under(workdir.ticket(quotas)) else "skipped"
            try:
                outcome = publish(settings, ref, allow_drift=allow_drift)["outcome"]
            except Refused as refusal:
                outcome = "refused"
                refusals.append(refusal)
            yield {"day": str(cutoff.day), "action": action, "version": quotas.name, "outcome": outcome}
            advance(1)
    if refusals:
        raise refusals[0]


def _cutoffs(settings: Settings, first: date, last: date) -> list[Cutoff]:
    if first > last:
        raise InputError(f"--from {first} is after --to {last}. Swap them.")
    return [Cutoff.after(day, settings.timezone) for day in days_between(first, last)]
