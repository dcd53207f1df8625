"""Trains a bundle on the clicks up to a cutoff."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.jobs.bundles import add_bundle
from pipeline.jobs.resources import open_spark
from pipeline.jobs.stages import survey_log
from pipeline.sequences.snapshot import latest_clicks
from pipeline.sequences.survey import Survey
from pipeline.training.data import HistoryFiles, Period
from pipeline.training.recipe import train_hstu
from pipeline.workdir import Json, Workdir

_log = logging.getLogger(__name__)

_LONGEST_HISTORY = 100_000  # beyond this a user is a robot
_CLICKS_PER_FILE = 2_000_000  # what training holds in memory


def train(settings: Settings, cutoff: Cutoff) -> Json:
    survey = survey_log(settings, Workdir(settings.workdir), cutoff)
    period = _period(survey, settings.training.validation_days)
    _log.info(
        "Training on %s clicks from %s, validating from %s", f"{survey.clicks:,}", period.first, period.validation
    )
    with whole_histories(settings, survey) as histories:
        return add_bundle(settings, train_hstu(histories, period, settings.model.preset, settings.training))


@contextmanager
def whole_histories(settings: Settings, survey: Survey) -> Iterator[HistoryFiles]:
    """Every click of the survey's window, by user, in files that last as long as the context."""
    workdir = Workdir(settings.workdir)
    attempt = workdir.new_attempt("histories", f"{survey.log.cutoff.label}-{secrets.token_hex(6)}")
    try:
        with open_spark(settings, "collect the histories"):
            histories = latest_clicks(survey, survey.log.days[0], _LONGEST_HISTORY).drop("row_hash")
            # The files must not depend on the cluster's size, or a seed would not repeat a run.
            in_files = histories.repartition(-(-survey.clicks // _CLICKS_PER_FILE), "user_id")
            in_files.sortWithinPartitions("user_id").write.parquet(workdir.data_uri(attempt))
        yield HistoryFiles(workdir.files, workdir.data_files(attempt), survey.log.tokens)
    finally:
        workdir.discard(attempt.kind, attempt.name)


def _period(survey: Survey, validation_days: int | None) -> Period:
    """Validation takes the last days that have clicks: by default a sixth of them, up to 14."""
    days = [when for when, day in survey.days.items() if day.clicks]
    validation_days = validation_days or min(max(len(days) // 6, 1), 14)
    if len(days) <= validation_days:
        raise InputError(
            f"{survey.log.source} has clicks on {len(days)} of the days up to {survey.log.cutoff.day}, and training "
            f"keeps {validation_days} for validation. Choose a later day, or lower training.validation_days."
        )
    return Period(days[0], days[-validation_days], survey.log.cutoff)
