from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.config import Settings
from pipeline.models.trend import DailyClicks, Trend
from pipeline.scoring.trend import trend_after
from tests.support.site import march, random_bundle

TOKENS = ["a", "b", "c"]


def normalised(rows):
    return rows / rows.sum(axis=1, keepdims=True)


def daily_clicks(days):
    clicks = {march(day + 1): dict(zip(TOKENS, own, strict=True)) for day, own in enumerate(days)}
    return DailyClicks(clicks, TOKENS, normalised)


def test_factors_match_worked_values_and_ignore_later_days():
    days = [(4e6, 4e6, 2e6), (4.4e6, 3.6e6, 2e6), (0, 0, 9e9)]
    found = daily_clicks(days).factors(Trend(1, 2, 0.5), march(2), [1 / 3] * 3)
    assert found == pytest.approx([(0.44 / 0.42) ** 0.5, (0.36 / 0.38) ** 0.5, 1], abs=1e-4)


def test_days_without_clicks_move_nothing():
    assert daily_clicks([(9, 5, 1)]).factors(Trend(1, 14, 1), march(3), [1 / 3] * 3) == pytest.approx([1, 1, 1])


@given(st.lists(st.tuples(*[st.integers(0, 10**6)] * 3), min_size=3, max_size=6))
def test_one_trend_after_another_stays_within_the_default_drift_check(days):
    population, found = [0.5, 0.3, 0.2], daily_clicks(days)
    first, second = (found.factors(Trend(1, 14, 1), march(len(days) - age), population) for age in (1, 0))
    before, after = normalised(np.array([first, second]) * population)
    assert np.abs(after - before).max() <= Settings().checks.max_share_change


@pytest.mark.parametrize("limit", [0, 0.1, 1])
def test_the_limit_of_a_check_does_not_change_the_trend(limit):
    days = daily_clicks([(4e6, 4e6, 2e6), (8e6, 0, 2e6)]).clicks
    volumes = {day: SimpleNamespace(by_token=clicks) for day, clicks in days.items()}
    plain = random_bundle(TOKENS)
    bundle = replace(plain, facts=replace(plain.facts, trend=Trend(1, 14, 1)))
    settings = Settings(modalities={token: token for token in TOKENS}, checks={"max_share_change": limit})
    # What release 0.2 gave by default, which is in the names of its stored rounds.
    assert trend_after(march(2), volumes, bundle, "day", settings) == {"a": 1.0746, "b": 0.8409, "c": 1}
