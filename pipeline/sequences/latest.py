"""Each user's latest clicks, straight from the log."""

from collections.abc import Collection
from datetime import date

from pyspark.sql import DataFrame

from pipeline.sequences.survey import Survey
from pipeline.spark import query


def latest_clicks(survey: Survey, since: date, length: int) -> DataFrame:
    days = [day for day in survey.days if day >= since]
    return latest_among(survey, survey.rows_on(days), days, sum(survey.days[day].clicks for day in days), length)


def latest_among(survey: Survey, rows: DataFrame, days: Collection[date], count: int, length: int) -> DataFrame:
    """Each user's latest clicks among `rows`, which are about `count` of those on the `days`."""
    dedupes_by_hash = all(survey.days[day].dedupes_by_hash for day in days)
    clicks = survey.good_clicks(rows, count, with_repeats=dedupes_by_hash)
    if dedupes_by_hash:  # otherwise the window in sql/good_clicks.sql has sorted them
        clicks = clicks.sortWithinPartitions("user_id", "time")
    return query("latest_clicks", {"clicks": clicks}, length=length)
