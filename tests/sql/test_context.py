"""Clicks with their context and their time spent."""

from tests.support.queries import JUDGED_CLICKS, Query

context_clicks = Query(
    "context_clicks",
    {"clicks": JUDGED_CLICKS},
    "user_id STRING, period INT, token TINYINT, context ARRAY<STRING>, clicks BIGINT, seconds DOUBLE",
    edges=[100.0, 200.0, 300.0],
    means=[7.0, 30.0],
    caps=[70.0, 300.0],
)


def click(time, surface="home", **columns):
    return {"user_id": "a", "time": time, "token": 0, "has_item": False, "context": [surface]} | columns


def test_an_empty_log_has_no_clicks_in_context(spark):
    assert context_clicks(spark) == []


def test_a_period_has_its_start_and_not_its_end(spark):
    rows = [click(time, duration=1) for time in (99, 100, 199, 200, 300)] + [click(150, problem="bad")]
    assert context_clicks(spark, clicks=rows) == [("a", 0, 0, ["home"], 2, 2), ("a", 1, 0, ["home"], 1, 1)]


def test_a_duration_is_capped_and_a_missing_one_is_its_tokens_mean(spark):
    rows = [click(100, duration=1000), click(101), click(102, token=1, duration=1000), click(103, token=1)]
    assert [row.seconds for row in context_clicks(spark, clicks=rows)] == [77, 330]


def test_a_repeat_counts_once_even_in_another_context(spark):
    rows = [click(100, surface, has_item=True, row_hash=5) for surface in ("watch", "home")] + [click(150, "tab")] * 2
    assert [(row.context, row.clicks) for row in context_clicks(spark, clicks=rows)] == [(["home"], 1), (["tab"], 2)]
