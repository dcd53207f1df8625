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
    """`rows` are about `count` of those on the `days`."""
    is_plain = all(survey.days[day].is_plain for day in days)
    clicks = survey.good_clicks(rows, count, with_repeats=is_plain)
    in_order = clicks.sortWithinPartitions("user_id", "time") if is_plain else clicks  # which the window has sorted
    return query("latest_clicks", {"clicks": in_order}, length=length)
