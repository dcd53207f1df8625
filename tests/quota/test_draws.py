"""Sampled rounding without a request id, over the days."""

import json
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.loop import by_clicks, run_loop
from feedquota_client.keys import POINTS, Keys
from feedquota_client.version import Version
from pipeline.cutoff import DAY, days_between
from pipeline.quota.draws import daily_draws, salt_of
from pipeline.quota.policy import Policy
from pipeline.quota.settings import Modality, QuotaSettings

POLICY = Policy(["a", "b", "c"], {slot: Modality(slot=slot) for slot in "abc"}, QuotaSettings())


def counts_by_day(shares, point, first, days):
    salts = np.array([salt_of(day) for day in days_between(first, first + DAY * (days - 1))])
    return POLICY.round(np.tile(shares, (days, 1)), daily_draws(point, salts))[1]


def fallback_pages(count, **arm):
    """What 4,000 new users get."""
    arm = {"name": "n", "points": [], "page_size": 10, "floors": [0, 0], "caps": [10, 10], "rounding": "sampled"} | arm
    pointer = {"format": 1, "version": "v", "copy": "c", "day": "d", "stale_at": 0, "buckets": 1, "slots": ["a", "b"]}
    version = Version.parse(json.dumps(pointer | {"arms": [arm]}).encode(), Keys("feed"))
    return np.array([version.quota(f"u{user}", "unknown_user", count, None).counts["a"] for user in range(4000)])


@given(st.integers(0, POINTS - 1), st.dates(date(2000, 1, 1), date(2100, 1, 1)))
def test_a_taste_of_4_percent_gets_a_place_on_four_days_in_ten(point, first):
    assert counts_by_day([0.5, 0.04, 0.46], point, first, 100)[:, 1].sum() == pytest.approx(40, abs=2)


@given(st.integers(0, POINTS - 1), st.dates(date(2000, 1, 1), date(2100, 1, 1)))
def test_a_taste_of_6_in_1000_gets_a_place_in_any_30_days(point, first):
    assert counts_by_day([0.5, 0.006, 0.494], point, first, 30)[:, 1].any()


@pytest.mark.parametrize(
    ("count", "arm", "mean"),
    [
        (None, {"fallback": [400, 9600]}, 0.4),
        (9, {"fallback": [0, 10_000], "floors": [1, 0]}, 0.9),
        (9, {"fallback": [10_000, 0], "caps": [7, 10]}, 6.3),
    ],
    ids=["a small share", "a floor", "a cap"],
)
def test_new_users_pages_of_any_size_hold_in_the_mean(count, arm, mean):
    pages = fallback_pages(count, salt=1234, **arm)
    assert pages.mean() == pytest.approx(mean, abs=0.025)
    assert set(pages) == {int(mean), int(mean) + 1}


def test_a_pointer_without_a_salt_gives_the_closest_page():
    assert not fallback_pages(None, fallback=[400, 9600]).any()


def test_in_the_simulated_closed_loop_the_default_starves_few_users_and_keeps_the_lift():
    default = run_loop(by_clicks, 1, drift=False, seed=0, size=1000)
    closest = run_loop(by_clicks, 1, drift=False, seed=0, size=1000, rounding="closest")
    assert default.never_shown <= 0.1
    assert closest.never_shown > 0.6
    assert default.lift == pytest.approx(closest.lift, abs=0.015)
