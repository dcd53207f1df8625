"""Leaving out what erased users did."""

import hashlib

from tests.support.queries import Query

EVENTS = "user_id STRING, time BIGINT"
without_erased = Query(
    "without_erased",
    {"events": EVENTS, "erased": "user_hash STRING, erased_at BIGINT"},
    EVENTS,
    key="k",
    suffix="",
    latest=20,
)
after_erasure = Query(
    "after_erasure",
    {"clicks": f"{EVENTS}, file STRING", "erased": "user_hash STRING, erased_at BIGINT"},
    "user_hash STRING, erased_at BIGINT, file STRING, times ARRAY<BIGINT>",
    key="k",
    suffix="",
    first=10,
)
without_clicks_ahead = Query(
    "without_clicks_ahead", {"events": EVENTS, "ahead": "user_hash STRING, time BIGINT"}, EVENTS, key="k", suffix=""
)


def hashed(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_no_events_give_none_and_an_empty_list_takes_none(spark):
    assert without_erased(spark) == []
    assert without_erased(spark, events=[("a", 1)]) == [("a", 1)]


def test_each_user_loses_the_events_before_their_own_erasure(spark):
    erased = [(hashed("ka"), 10), (hashed("k用户"), 20), (hashed("b"), 20)]
    events = [("a", 9), ("a", 10), ("b", 9), ("用户", 19), ("用户", 20)]
    assert without_erased(spark, events=events, erased=erased) == [("a", 10), ("b", 9), ("用户", 20)]


def test_a_suffix_finds_a_user_who_was_erased_under_another_spelling(spark):
    erased = [(hashed("k42.0"), 10)]
    assert without_erased(spark, events=[("42", 9), ("4", 9)], erased=erased, suffix=".0") == [("4", 9)]


def test_an_empty_log_has_no_clicks_ahead(spark):
    assert after_erasure(spark) == []
    assert without_clicks_ahead(spark) == []


def test_an_erased_users_later_times_are_listed_by_file(spark):
    clicks = [("a", 19, "x"), ("a", 21, "x"), ("a", 20, "x"), ("a", 20, "x"), ("a", 22, "y"), ("b", 23, "x")]
    found = after_erasure(spark, clicks=clicks, erased=[(hashed("ka"), 20)])
    assert found == [(hashed("ka"), 20, "x", [20, 21]), (hashed("ka"), 20, "y", [22])]


def test_only_that_users_click_at_that_time_is_left_out(spark):
    events = [("a", 20), ("a", 21), ("b", 20)]
    assert without_clicks_ahead(spark, events=events, ahead=[(hashed("ka"), 20)]) == [("a", 21), ("b", 20)]
