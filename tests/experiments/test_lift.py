from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from feedquota_client.keys import point_of
from pipeline.experiments.lift import METRICS, PointTotals, lift, split_p_value, users_by_arm
from pipeline.workdir.timeline import LEFT_OUT, Assignment, Timeline
from tests.support.site import march
from tests.support.versions import make_pointer


def period(days, percent):
    return Assignment([march(day) for day in days], (np.arange(10_000) < 100 * percent).astype(int))


def totals_of(point, before, during, periods):
    """From each user's (days, 2) clicks and seconds."""

    def by_point(days):
        active = (days[..., 0] > 0).sum(axis=1)
        return np.stack([np.bincount(point, own, 10_000) for own in (*days.sum(axis=1).T, active, active > 0)], axis=1)

    return PointTotals(by_point(before), np.stack(list(map(by_point, during))), periods)


@pytest.fixture(scope="module")
def kuairand(real_logs):
    """Users who clicked in the first week, with their clicks and seconds on each day."""
    log = pd.read_csv(next((real_logs / "kuairand").glob("log_standard*"))).query("is_click == 1")
    sums = log.pivot_table("play_time_ms", "user_id", "date", ["count", "sum"], fill_value=0)
    days = np.stack([sums["count"], sums["sum"] / 1000], axis=-1)
    known = days[:, :7, 0].any(axis=1)
    return sums.index[known].astype(str).tolist(), days[known]


@pytest.mark.heavy
def test_about_one_in_twenty_intervals_exclude_zero_over_200_aa_splits_of_a_real_log_with_a_ramp(kuairand):
    users, days = kuairand
    periods, wrong = [period([1, 2, 3], 10), period([4, 5, 6, 7], 50)], dict.fromkeys(METRICS, 0)
    for salt in range(200):
        point = np.array([point_of(f"aa{salt}", user) for user in users])
        totals = totals_of(point, days[:, :7], [days[:, 7:10], days[:, 10:]], periods)
        for metric in METRICS:
            found = lift(totals, 1, metric)
            wrong[metric] += not found["low"] <= 0 <= found["high"]
    assert all(4 <= count <= 16 for count in wrong.values()), wrong


def test_a_planted_lift_is_recovered_through_a_ramp_that_coincides_with_a_busy_week():
    rng = np.random.default_rng(0)
    point, habit = rng.integers(10_000, size=20_000), rng.gamma(2, 2, (20_000, 1, 1))
    periods = [period([1, 2, 3], 5), period([4, 5, 6], 50), period([7], 100)]
    during = [
        rng.poisson(habit * busy * (1 + 0.1 * one.arm_of_point[point, None, None]), (len(point), len(one.days), 2))
        for one, busy in zip(periods, (1, 2, 5), strict=True)
    ]
    found = lift(totals_of(point, 1 + rng.poisson(habit, (len(point), 7, 2)), during, periods), 1, "clicks")
    assert 0.08 < found["low"] < 0.1 < found["high"] < 0.12
    assert found["variance_reduction"] > 0.7


@pytest.mark.parametrize(("lost", "broken"), [(0, False), (0.1, True)])
def test_an_arm_that_lost_users_breaks_the_split(lost, broken):
    rng, half = np.random.default_rng(0), period([1], 50)
    point = rng.integers(10_000, size=20_000)
    point = point[rng.random(len(point)) >= lost * half.arm_of_point[point]]
    ones = np.ones((len(point), 1, 2))
    assert (split_p_value(*users_by_arm(totals_of(point, ones, [ones], [half]), half, 2)) < 0.001) == broken


def test_a_day_counts_for_the_users_whose_arm_stood_all_day():
    def swap(day, hour, experiment, size):
        arms = [{"points": [[size, 10_000]]}, {"points": [[0, size]]}]
        return make_pointer(datetime(2026, 3, day, hour, tzinfo=UTC), arms, experiment)

    swaps = [swap(1, 9, "x", 500), swap(2, 1, "x", 500), swap(4, 12, "x", 5000), swap(6, 12, None, 0)]
    periods = Timeline(swaps, ZoneInfo("UTC")).periods("x", map(march, range(1, 9)))
    assert [([day.day for day in one.days], one.arm_of_point[[0, 500, 5000]].tolist()) for one in periods] == [
        ([2, 3], [1, 0, 0]),
        ([4], [1, LEFT_OUT, 0]),
        ([5], [1, 1, 0]),
    ]
