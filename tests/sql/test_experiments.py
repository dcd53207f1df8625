"""Who is in which arm, and what the users at each point did."""

import hashlib
from datetime import date

from tests.support.queries import Query, ms

ROWS = "user_id STRING, time BIGINT, problem STRING"
EVENTS = "user_id STRING, day INT, token TINYINT, context ARRAY<STRING>, identity BIGINT, duration FLOAT"
PARTS = "parts ARRAY<STRUCT<token: TINYINT, context: ARRAY<STRING>, clicks: BIGINT, seconds: DOUBLE>>"
FLAGS = ["days_with_a_click", "users_who_click", "days_with_a_visit", "users_who_visit", "arrivals"]
USER_DAYS = "user_id STRING, day INT, period INT, is_new BOOLEAN, clicks BIGINT, seconds DOUBLE, " + ", ".join(
    [*(f"{flag} BOOLEAN" for flag in FLAGS), PARTS]
)
CAPPED_DAYS = f"{USER_DAYS}, counted_clicks DOUBLE, counted_seconds DOUBLE, point INT, traits ARRAY<STRING>"
SUMS = "point INT, clicks DOUBLE, seconds DOUBLE, " + ", ".join(f"{flag} BIGINT" for flag in FLAGS)

points = Query(
    "points",
    {"users": "user_id STRING, probabilities ARRAY<FLOAT>"},
    "user_id STRING, probabilities ARRAY<FLOAT>, point INT",
    salt="launch",
)
user_events = Query(
    "user_events",
    {
        "clicks": f"{ROWS}, token TINYINT, context ARRAY<STRING>, has_item BOOLEAN, row_hash BIGINT, duration FLOAT",
        "impressions": ROWS,
    },
    EVENTS,
    first_day=date(2026, 3, 8),
    may_repeat=[1, 0],
)
user_days = Query("user_days", {"events": EVENTS}, USER_DAYS, periods=[0, -1, 1, 1, 2])
day_histograms = Query("day_histograms", {"user_days": USER_DAYS}, "day INT, metric STRING, value DOUBLE, users BIGINT")
capped_days = Query(
    "capped_days",
    {"user_days": "day INT, clicks BIGINT, seconds DOUBLE"},
    "day INT, clicks BIGINT, seconds DOUBLE, counted_clicks DOUBLE, counted_seconds DOUBLE",
    click_caps=[5.0, 9.0],
    second_caps=[60.0, 10.0],
)
point_totals = Query(
    "point_totals",
    {"user_days": CAPPED_DAYS.replace("period INT", "step INT")},
    f"is_new BOOLEAN, step INT, {SUMS}, clicks_taken DOUBLE, seconds_taken DOUBLE",
)
context_values = Query(
    "context_values", {"user_days": CAPPED_DAYS}, "place INT, value STRING, users BIGINT", most=2, fewest=2, longest=4
)
point_parts = Query(
    "point_parts",
    {"user_days": CAPPED_DAYS},
    "part INT, period INT, point INT, clicks DOUBLE, seconds DOUBLE",
    slots=[0, -1],
    values={"0=home": 1, "1=old": 2},
)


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


def test_no_rows_give_no_rows(spark):
    assert user_events(spark) == user_days(spark) == day_histograms(spark) == capped_days(spark) == []
    assert point_totals(spark) == context_values(spark) == point_parts(spark) == []


def test_events_fall_on_local_days_and_have_an_identity_only_where_they_may_repeat(spark):
    # The clocks go forward on the 8th.
    late, next_day = ms("2026-03-08 23:59:59"), ms("2026-03-09 00:00")
    clicks = [("a", late, None, 1, [], True, 7, 2), ("b", late, None, 1, [], False, 8, 2)]
    clicks += [("c", next_day, None, 1, [], True, 9, 2), ("d", late, "unknown_modality", None, [], True, 1, 2)]
    impressions = [("e", late, None), ("e", late - 1, None), ("f", late, "unknown_modality")]
    assert user_events(spark, clicks=clicks, impressions=impressions) == [
        ("a", 0, 1, [], 7, 2),
        ("b", 0, 1, [], None, 2),
        ("c", 1, 1, [], None, 2),
        ("e", 0, None, None, None, None),
    ]


def test_a_day_counts_a_repeat_once_and_a_visit_as_no_click(spark):
    events = [("a", 2, 0, ["home"], 7, 1.5)] * 2 + [("a", 2, 1, [None], None, 4)] * 2 + [("a", 2, 1, [None], 8, None)]
    [day] = user_days(spark, events=[*events, {"user_id": "a", "day": 2}])
    assert (day.clicks, day.seconds, day.days_with_a_visit) == (4, 9.5, True)
    assert sorted(day.parts) == [(0, ["home"], 1, 1.5), (1, [None], 3, 8)]


def test_a_user_counts_once_a_period_and_is_new_without_a_click_in_the_pre_period(spark):
    events = [{"user_id": "old", "day": day, "token": 0} for day in range(5)]
    events += [{"user_id": "new", "day": day, "token": token} for day, token in enumerate([None, 0, None, 0, None])]
    events.append({"user_id": "new", "day": 3})
    found = [
        (row.user_id, row.day, row.is_new, [row[flag] for flag in FLAGS]) for row in user_days(spark, events=events)
    ]
    assert found == [
        ("new", 0, True, [0, 0, 1, 1, 0]),
        ("new", 2, True, [0, 0, 1, 1, 0]),
        ("new", 3, True, [1, 1, 1, 0, 1]),
        ("new", 4, True, [0, 0, 1, 1, 0]),
        ("old", 0, False, [1, 1, 0, 0, 0]),
        ("old", 2, False, [1, 1, 0, 0, 1]),
        ("old", 3, False, [1, 0, 0, 0, 0]),
        ("old", 4, False, [1, 1, 0, 0, 0]),
    ]


def test_a_histogram_joins_values_within_a_percent_and_leaves_out_zeros(spark):
    days = [{"day": 0, "clicks": 2, "seconds": seconds} for seconds in (0, 1000, 1001, 1020)]
    assert day_histograms(spark, user_days=days) == [
        (0, "clicks", 2, 4),
        (0, "seconds", 1001, 2),
        (0, "seconds", 1020, 1),
    ]


def test_each_day_has_caps_of_its_own(spark):
    assert capped_days(spark, user_days=[(0, 7, 30), (1, 7, 30)]) == [(0, 7, 30, 5, 30), (1, 7, 30, 7, 10)]


def test_points_sum_what_counts_and_a_days_parts_shrink_with_its_cap(spark):
    parts = [(0, ["home"], 6, 100), (1, ["away"], 2, 0)]
    flags = [True, True, False, False, True]
    days = [
        (user, 3, 1, True, 8, 100, *flags, parts, 4, 10, 77, [trait]) for user, trait in [("a", "old"), ("b", None)]
    ]
    assert point_totals(spark, user_days=days) == [(True, 1, 77, 8, 20, 2, 2, 0, 0, 2, 8, 180)]
    assert point_parts(spark, user_days=days) == [(0, 1, 77, 6, 20), (1, 1, 77, 6, 20), (2, 1, 77, 4, 10)]
    assert point_parts(spark, user_days=days, values={}) == [(0, 1, 77, 6, 20)]


def test_only_the_commonest_short_values_of_enough_users_are_named(spark):
    users = {"a": 4, "b": 3, "c": 2, "too long": 5, None: 5}
    days = [
        {"user_id": str(user), "period": 1, "parts": [(0, [value], 1, 0)], "traits": ["one" if user == 0 else None]}
        for value, count in users.items()
        for user in range(count)
    ]
    assert context_values(spark, user_days=days) == [(0, "a", 4), (0, "b", 3)]
