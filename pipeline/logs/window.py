"""The days of the log up to a cutoff, surveyed, and refused if they are empty or too damaged."""

import logging

from pipeline.config import Settings
from pipeline.config.clicks import MOST_DAILY_CLICKS
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.feed import open_spark
from pipeline.logs.log import ClickLog
from pipeline.logs.survey import Survey
from pipeline.workdir import Workdir

_log = logging.getLogger(__name__)


def survey_log(
    settings: Settings, workdir: Workdir, cutoff: Cutoff, *, days: int | None = None, rescan: bool = False
) -> Survey:
    with open_spark(settings, "read the click log") as spark:
        first_day = cutoff.window(days or settings.clicks.lookback_days)[0]
        survey = Survey(ClickLog(spark, settings.clicks, settings.tokens, first_day, cutoff), workdir, rescan=rescan)
        survey.refuse_bad_rows()
    if not survey.clicks:
        raise InputError(
            f"{survey.log.source} has no clicks from {first_day} to {cutoff.day} in {cutoff.zone}. "
            "Check the day, the timezone and clicks.lookback_days."
        )
    if survey.rejects:
        _log.warning("Skipping bad rows: %s", ", ".join(f"{count:,} {why}" for why, count in survey.rejects.items()))
    if by_robots := sum(day.by_robots for day in survey.days.values()):
        _log.warning(f"{by_robots:,} clicks come from users with over {MOST_DAILY_CLICKS:,} a day. Keeping the latest.")
    return survey


def survey_day(
    settings: Settings, workdir: Workdir, cutoff: Cutoff, *, allow_empty_day: bool = False, rescan: bool = False
) -> Survey:
    survey = survey_log(settings, workdir, cutoff, rescan=rescan)
    if cutoff.ends_day and not allow_empty_day and cutoff.day not in settings.checks.exceptions:
        survey.refuse_empty_day()
    return survey
