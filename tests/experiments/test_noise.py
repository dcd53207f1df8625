import numpy as np
import pytest

from pipeline.experiments.noise import Noise
from pipeline.quota.settings import Objective


@pytest.mark.parametrize("known_days", [10, 14, 28])
def test_users_who_come_once_a_week_leave_noise_that_no_pre_period_explains(known_days):
    rng, day = np.random.default_rng(0), np.arange(known_days + 15)[:, None]
    habits = rng.lognormal(0, 0.8, 2000) * np.where(day % 7 == rng.integers(7, size=2000), 4, 0.05)
    clicks = rng.poisson(habits).astype(float)
    before, during = clicks[:known_days].mean(axis=0), clicks[known_days + 1 :].mean(axis=0)
    true = during.var() * (1 - np.corrcoef(before, during)[0, 1] ** 2) / during.mean() ** 2
    predicted = Noise({"clicks": clicks[:known_days]}, "clicks", Objective()).variance(14, known_days)
    assert 0.4 < predicted / true < 2.5
