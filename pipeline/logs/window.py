"""The days of the log up to a cutoff, surveyed, and refused if they are empty or too damaged."""

from pipeline.cutoff import Cutoff
from pipeline.feed import Feed
from pipeline.logs.ids import DECIMAL, refuse_two_spellings
from pipeline.logs.log import ClickLog
from pipeline.logs.survey import Survey
from pipeline.logs.verdict import judge, refuse_empty_day
from pipeline.workdir.surveys import Surveys


def take_survey(
    feed: Feed, cutoff: Cutoff, *, days: int | None = None, rescan: bool = False, saved: Surveys | None = None
) -> Survey:
    """Not yet judged. By default of the lookback window, with the help of the workdir's saved surveys."""
    settings = feed.settings
    first_day = cutoff.window(days or settings.clicks.lookback_days)[0]
    with feed.spark("read the click log") as spark:
        log = ClickLog(spark, settings.clicks, settings.tokens, first_day, cutoff, feed.workdir.erasures)
        return Survey(log, saved or feed.workdir.surveys, rescan=rescan)


def accept(feed: Feed, survey: Survey) -> Survey:
    with feed.spark("read the click log"):
        judge(survey)
        if survey.odd_ids[DECIMAL]:
            refuse_two_spellings(survey.log.name, survey.clicks_since(survey.log.days[0]))
    survey.save()
    return survey


def survey_log(feed: Feed, cutoff: Cutoff, *, days: int | None = None) -> Survey:
    return accept(feed, take_survey(feed, cutoff, days=days))


def survey_day(
    feed: Feed, cutoff: Cutoff, *, allow_empty_day: bool = False, rescan: bool = False, saved: Surveys | None = None
) -> Survey:
    """For a round, whose own day must have clicks. It looks for users in two spellings later, in its snapshot."""
    survey = take_survey(feed, cutoff, rescan=rescan, saved=saved)
    with feed.spark("read the click log"):
        judge(survey)
    if not allow_empty_day:
        require_clicks_of_the_day(feed, survey)
    survey.save()
    return survey


def require_clicks_of_the_day(feed: Feed, survey: Survey) -> None:
    cutoff = survey.log.cutoff
    if cutoff.ends_day and cutoff.day not in feed.settings.checks.exceptions:
        refuse_empty_day(survey)
