"""Who is in which arm, and what the users at each point did."""

import hashlib
from datetime import date

from tests.support.queries import GOOD_CLICKS, Query, ms

USER_PERIODS = "user_id STRING, period INT, clicks BIGINT, seconds DOUBLE, days_with_a_click BIGINT"

points = Query(
    "points",
    {"users": "user_id STRING, probabilities ARRAY<FLOAT>"},
    "user_id STRING, probabilities ARRAY<FLOAT>, point INT",
    salt="launch",
)
user_periods = Query(
    "user_periods",
    {"clicks": GOOD_CLICKS},
    USER_PERIODS,
    first_day=date(2026, 3, 5),
    periods=[0, 0, -1, 1, 1, 2],  # 5 to 10 March
)
point_totals = Query(
    "point_totals",
    {"users": f"{USER_PERIODS}, point INT"},
    "period INT, point INT, clicks BIGINT, seconds DOUBLE, days_with_a_click BIGINT, users_who_click BIGINT",
)


def click(user_id, day, time="12:00", duration=None):
    return {"user_id": user_id, "time": ms(f"2026-03-{day:02} {time}"), "duration": duration}


def test_no_users_get_no_points(spark):
    assert points(spark) == []


def test_points_are_those_that_the_key_format_documents(spark):
    rows = points(spark, users=[(user_id, [0.5]) for user_id in ("007", "7", "u42", "用户")])
    assert rows == [("007", [0.5], 2481), ("7", [0.5], 6814), ("u42", [0.5], 1664), ("用户", [0.5], 5367)]


def test_a_point_is_the_first_four_bytes_of_the_sha256_of_salt_and_user_id(spark):
    salt, user_ids = "l'été", sorted(f" Ü:{n}" for n in range(50))
    digests = [hashlib.sha256(f"{salt}:{user_id}".encode()).digest() for user_id in user_ids]
    rows = points(spark, users=[(user_id, []) for user_id in user_ids], salt=salt)
    assert [row.point for row in rows] == [int.from_bytes(digest[:4], "big") % 10_000 for digest in digests]


def test_no_clicks_give_no_periods(spark):
    assert user_periods(spark) == []


def test_a_period_has_a_users_clicks_seconds_and_distinct_days(spark):
    clicks = [click("a", 5, duration=1.5)] * 2 + [click("a", 5), click("a", 6, duration=4)]
    clicks += [click("a", 8), click("b", 6, duration=2)]
    assert user_periods(spark, clicks=clicks) == [("a", 0, 4, 7, 2), ("a", 1, 1, 0, 1), ("b", 0, 1, 2, 1)]


def test_periods_change_at_local_midnight_and_skip_the_days_left_out(spark):
    # The clocks go forward on the 8th. Each duration is a power of two, so a sum names its clicks.
    clicks = [
        click("a", 4, "23:59:59", 1),
        click("a", 5, "00:00:00", 2),
        click("a", 6, "23:59:59", 4),
        click("a", 7, "00:00:00", 8),
        click("a", 9, "23:59:59", 16),
        click("a", 10, "00:00:00", 32),
        click("a", 11, "00:00:00", 64),
    ]
    assert user_periods(spark, clicks=clicks) == [("a", 0, 2, 6, 2), ("a", 1, 1, 16, 1), ("a", 2, 1, 32, 1)]


def test_only_users_who_clicked_in_the_pre_period_are_compared(spark):
    clicks = [click("stopped", 5), click("new", 8), click("from the gap", 7), click("from the gap", 8)]
    assert user_periods(spark, clicks=clicks) == [("stopped", 0, 1, 0, 1)]


def test_no_users_give_no_point_totals(spark):
    assert point_totals(spark) == []


def test_users_are_summed_by_period_and_point(spark):
    users = [("a", 0, 4, 1.5, 2, 7), ("b", 0, 5, 2.0, 3, 7), ("a", 1, 6, 0.0, 4, 7), ("c", 0, 8, 0.5, 2, 9999)]
    assert point_totals(spark, users=users) == [(0, 7, 9, 3.5, 5, 2), (0, 9999, 8, 0.5, 2, 1), (1, 7, 6, 0, 4, 1)]


point_clicks = Query(
    "point_clicks",
    {"clicks": GOOD_CLICKS, "users": "user_id STRING, point INT"},
    "day INT, point INT, token TINYINT, clicks BIGINT",
    first_day=date(2026, 3, 8),
)


def test_clicks_are_counted_by_local_day_and_token_for_the_experiments_users_alone(spark):
    made = [("a", "07 23:59"), ("a", "08 23:30"), ("b", "08 01:00"), ("a", "09 00:00"), ("new", "08 12:00")]
    clicks = [{"user_id": user, "time": ms(f"2026-03-{time}"), "token": 2} for user, time in made]
    assert point_clicks(spark, clicks=clicks, users=[("a", 7), ("a", 7), ("b", 7)]) == [(0, 7, 2, 2), (1, 7, 2, 1)]
    assert point_clicks(spark) == []
