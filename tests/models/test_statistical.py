import math
from datetime import date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.cutoff import Cutoff
from pipeline.models.days import DAY_MS, EPOCH, Cases, day_number, local_days
from pipeline.models.histories import Histories
from pipeline.models.statistical import COHORT_STARTS, Statistical
from pipeline.training.data import TrainingData, TrainingPeriod
from pipeline.training.tuning import tune_statistical
from tests.support.histories import random_histories

ZONES = st.sampled_from(["UTC", "Asia/Kathmandu", "America/Los_Angeles", "Pacific/Kiritimati"]).map(ZoneInfo)


def test_statistical_predictor_matches_a_worked_value():
    priors = [[0.25, 0.75]] + [[0.5, 0.5]] * (len(COHORT_STARTS) - 1)
    predictor = Statistical(
        duration_weight=0.5, half_life_days=2, prior_strength=4, priors=priors, population=[0.5, 0.5]
    )
    # The first click weighs (1 + 0.5 x 2) x 0.25 and the second 1. The second user has none.
    histories = Histories(
        np.array([0, 2, 2]), np.array([0, 1]), np.array([0, 4 * DAY_MS]), np.array([math.e**2 - 1, np.nan])
    )
    np.testing.assert_allclose(predictor.predict(histories), [[1.5 / 5.5, 4 / 5.5], [0.25, 0.75]], rtol=1e-6)


def test_the_prior_is_a_mean_of_user_days_before_validation():
    # On day 1 every user makes one click on token 0, but a tenth of them make 50 on token 1 instead.
    users = [[0, *([1] * 50 if user % 10 == 0 else [0]), 1] for user in range(1000)]
    days = np.concatenate([[0, *[1] * (len(clicks) - 2), 2] for clicks in users])
    histories = Histories(
        np.cumsum([0, *map(len, users)]), np.concatenate(users), days * DAY_MS, np.full(len(days), np.nan)
    )
    period = TrainingPeriod(EPOCH, date(1970, 1, 3), Cutoff.after(date(1970, 1, 3), ZoneInfo("UTC")), 90)
    tuned, _ = tune_statistical(TrainingData(lambda rng: [histories], ["a", "b"], period))
    assert tuned.population == pytest.approx([0.9, 0.1], abs=0.001)


@given(st.lists(st.integers(1_600_000_000_000, 1_640_000_000_000), max_size=20), ZONES)
def test_local_days_agree_with_the_calendar(times, zone):
    expected = [day_number(datetime.fromtimestamp(time // 1000, zone).date()) for time in times]
    assert local_days(np.array(times, np.int64), zone).tolist() == expected


@given(st.lists(st.integers(0, 25), min_size=1, max_size=5), ZONES, st.integers(1, 9), st.integers(1, 20))
def test_a_case_sees_the_latest_clicks_of_the_lookback_days_before_its_own(lengths, zone, length, lookback):
    users = random_histories(lengths, tokens=3)
    days, expected = local_days(users.time, zone), []
    for user in range(len(users)):
        own = range(users.offsets[user], users.offsets[user + 1])
        for day in sorted(set(days[own])):
            if seen := [click for click in own if day - lookback <= days[click] < day][-length:]:
                clicks = [
                    sum(days[click] == day and users.token[click] == token for click in own) for token in range(3)
                ]
                expected.append((user, day, seen[0], seen[-1] + 1, clicks))
    cases = Cases.of(users, 3, zone, length, lookback)
    assert list(zip(cases.user, cases.day, cases.start, cases.end, cases.clicks.tolist(), strict=True)) == expected
