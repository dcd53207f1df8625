"""Each user's latest clicks, straight from the log."""

from collections.abc import Collection
from datetime import date

from pyspark.sql import DataFrame

from pipeline.logs.survey import Survey
from pipeline.spark import query


def latest_clicks(survey: Survey, since: date, length: int) -> DataFrame:
    days = [day for day in survey.days if day >= since]
    return latest_among(survey, survey.rows_on(days), days, length)


def latest_among(survey: Survey, rows: DataFrame, days: Collection[date], length: int) -> DataFrame:
    """`rows` are some of those on the `days`, with every repeat of each."""
    surveyed = [survey.days[day] for day in days]
    is_plain = not any(day.without_item or day.by_robots for day in surveyed)
    clicks = survey.log.clicks(rows, sum(day.clicks for day in surveyed), with_repeats=is_plain)
    in_order = clicks.sortWithinPartitions("user_id", "time") if is_plain else clicks  # which the window has sorted
    return query("latest_clicks", {"clicks": in_order}, length=length)
