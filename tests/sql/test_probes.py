"""Who is probed, and what they did."""

from collections import Counter
from datetime import date

import pytest

from tests.support.queries import GOOD_CLICKS, Query, ms

probe_draws = Query(
    "probe_draws", {"users": "user_id STRING"}, "user_id STRING, probe INT", salt="monday", share=0.5, moves=2
)
VERSIONS = "day INT, arm TINYINT, probe SMALLINT, shares ARRAY<SMALLINT>"
probe_outcomes = Query(
    "probe_outcomes",
    {"clicks": GOOD_CLICKS, "versions": f"user_id STRING, {VERSIONS}"},
    f"{VERSIONS}, clicks DOUBLE, seconds DOUBLE, usual_clicks DOUBLE, usual_seconds DOUBLE",
    first_day=date(2026, 3, 1),
    usual_days=2,
    starts=[0.0, 0.0, 0.0, float(ms("2026-03-04 03:00"))],
    ends=[0.0, 0.0, 0.0, float(ms("2026-03-05 00:00"))],
    means=[7.0],
    caps=[70.0],
)


def click(user, time, duration=10):
    return user, ms(f"2026-03-0{time}"), 0, 0, duration


def test_nobody_is_nobody(spark):
    assert probe_draws(spark) == probe_outcomes(spark) == []


def test_each_day_has_a_draw_of_its_own_and_a_larger_share_keeps_every_move(spark):
    users = [(f"u{number}",) for number in range(4000)]
    monday, tuesday = dict(probe_draws(spark, users=users)), dict(probe_draws(spark, users=users, salt="tuesday"))
    chances = {-1: 0.5, 0: 0.25, 1: 0.25}
    for (first, second), count in Counter((monday[user], tuesday[user]) for user in monday).items():
        assert count == pytest.approx(4000 * chances[first] * chances[second], rel=0.2)
    assert all(move in (-1, monday[user]) for user, move in probe_draws(spark, users=users, share=0.2))


def test_an_outcome_is_from_the_hours_of_the_probe_and_the_usual_from_the_days_before(spark):
    clicks = [click("a", time) for time in ("1 12:00", "2 12:00", "3 23:59", "4 02:59")]
    clicks += [click("a", "4 03:00", None), click("a", "4 23:59", 5000), click("stranger", "4 12:00")]
    versions = [("a", 3, 0, 5, [1]), ("idle", 3, 0, -1, [1])]
    found = [row[2:] for row in probe_outcomes(spark, clicks=clicks, versions=versions)]
    assert found == [(-1, [1], 0, 0, 0, 0), (5, [1], 2, 77, 2, 20)]


def test_a_crawler_counts_like_the_busiest_thousandth(spark):
    clicks = [click(f"u{number}", "4 12:00") for number in range(2000)] + [click("crawler", "4 12:00")] * 300
    [row] = probe_outcomes(spark, clicks=clicks, versions=[("crawler", 3, 0, 0, [1])])
    assert (row.clicks, row.seconds) == (1, 10)
