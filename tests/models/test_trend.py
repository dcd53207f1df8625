import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.models.trend import Traffic, Trend
from tests.support.site import march

TOKENS = ["a", "b", "c"]


def normalised(rows):
    return rows / rows.sum(axis=1, keepdims=True)


def traffic(days, limit):
    clicks = {march(day + 1): dict(zip(TOKENS, own, strict=True)) for day, own in enumerate(days)}
    return Traffic(clicks, TOKENS, normalised, limit)


def test_multipliers_match_worked_values_and_ignore_later_days():
    days = [(4e6, 4e6, 2e6), (6e6, 2e6, 2e6), (0, 0, 9e9)]
    found = traffic(days, limit=1).multipliers(Trend(1, 2, 0.5), march(2), [1 / 3] * 3)
    assert found == pytest.approx([(0.6 / 0.5) ** 0.5, (0.2 / 0.3) ** 0.5, 1], abs=1e-4)


def test_days_without_clicks_move_nothing():
    assert traffic([(9, 5, 1)], 0.1).multipliers(Trend(1, 14, 1), march(3), [1 / 3] * 3) == pytest.approx([1, 1, 1])


@given(st.lists(st.tuples(*[st.integers(0, 10**6)] * 3), min_size=3, max_size=6), st.floats(0, 0.3))
def test_one_trend_after_another_stays_within_the_drift_check(days, limit):
    population, found = [0.5, 0.3, 0.2], traffic(days, limit)
    first, second = (found.multipliers(Trend(1, 14, 1), march(len(days) - age), population) for age in (1, 0))
    before, after = normalised(np.array([first, second]) * population)
    assert np.abs(after - before).max() <= limit + 1e-12
