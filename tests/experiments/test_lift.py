from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from pipeline.experiments.lift import Comparison, without_usual
from pipeline.experiments.sample_ratio import split_p_value, users_by_arm
from pipeline.workdir.timeline import LEFT_OUT, Assignment, Timeline
from tests.support.site import march
from tests.support.versions import make_pointer


def period(days, percent):
    return Assignment([march(day) for day in days], (np.arange(10_000) < 100 * percent).astype(int))


def test_one_period_gives_the_two_sample_error_that_is_the_larger_of_students_and_welchs():
    rng, tenth = np.random.default_rng(0), period([1], 10)
    for spread in (0.5, 2):
        arm, control = rng.normal(9, spread, 1000), rng.normal(10, 1, 9000)
        found = Comparison([tenth], 1).estimate(np.concatenate([arm, control])[None])
        students = (arm.var() * 1000 + control.var() * 9000) / 9998 * (1 / 1000 + 1 / 9000)
        welchs = arm.var() / 1000 + control.var() / 9000
        assert found.lift == pytest.approx(arm.mean() / control.mean() - 1)
        assert found.error == pytest.approx(max(students, welchs) ** 0.5 / control.mean())


def test_a_planted_lift_is_recovered_through_a_ramp_that_coincides_with_a_busy_week():
    rng = np.random.default_rng(0)
    habit = rng.gamma(2, 4, 10_000)
    periods = [period([1, 2, 3], 5), period([4, 5, 6], 50), period([7], 100)]
    rates = [busy * len(one.days) * (1 + 0.1 * one.arm_of_point) for one, busy in zip(periods, (1, 2, 5), strict=True)]
    during, before = rng.poisson(habit * rates), rng.poisson(7 * habit[None])
    plain, found = (Comparison(periods, 1).estimate(own) for own in (during, without_usual(during, before)))
    assert found.lift[-1] == pytest.approx(0.1, abs=0.01)
    assert found.error[-1] < plain.error[-1] / 2


def test_the_clock_runs_faster_after_a_ramp_and_stands_while_a_side_is_empty():
    rows = [period([1], 0), period([2, 3], 10), period([4], 50), period([5], 100)]
    later = 2 + (0.5 * 0.5) / (0.1 * 0.9)
    assert Comparison(rows, 1).clock == pytest.approx([np.nan, 2, later, later], nan_ok=True)


@pytest.mark.parametrize(("lost", "broken"), [(0, False), (0.1, True)])
def test_an_arm_that_lost_users_breaks_the_split(lost, broken):
    half = period([1], 50)
    users = np.random.default_rng(0).poisson(2 * (1 - lost * half.arm_of_point))
    assert (split_p_value(*users_by_arm(users, half, 2)) < 0.001) == broken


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

    down_and_up = [swap(1, 0, "x", 5000), swap(2, 0, "x", 500), swap(3, 0, "x", 6000)]
    periods = Timeline(down_and_up, ZoneInfo("UTC")).periods("x", map(march, range(1, 4)))
    assert [one.arm_of_point[[0, 500, 5000]].tolist() for one in periods] == [[1, 1, 0], [1, LEFT_OUT, 0], [1, 1, 1]]
