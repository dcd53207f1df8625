"""The days of the log up to a cutoff, surveyed, and refused if they are empty or too damaged."""

import logging

from pipeline.config.clicks import MOST_DAILY_CLICKS
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.logs.log import ClickLog
from pipeline.logs.survey import Survey
from pipeline.workdir.surveys import Surveys

_log = logging.getLogger(__name__)


def survey_log(
    feed: Feed, cutoff: Cutoff, *, days: int | None = None, rescan: bool = False, saved: Surveys | None = None
) -> Survey:
    """By default of the lookback window, with the help of the workdir's saved surveys."""
    settings = feed.settings
    first_day = cutoff.window(days or settings.clicks.lookback_days)[0]
    with feed.spark("read the click log") as spark:
        log = ClickLog(spark, settings.clicks, settings.tokens, first_day, cutoff, feed.workdir.erasures)
        survey = Survey(log, saved or feed.workdir.surveys, rescan=rescan)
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
    feed: Feed, cutoff: Cutoff, *, allow_empty_day: bool = False, rescan: bool = False, saved: Surveys | None = None
) -> Survey:
    """For a round, whose own day must have clicks."""
    survey = survey_log(feed, cutoff, rescan=rescan, saved=saved)
    if cutoff.ends_day and not allow_empty_day and cutoff.day not in feed.settings.checks.exceptions:
        survey.refuse_empty_day()
    return survey
