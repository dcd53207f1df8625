"""Chooses the trend's window and strength on the validation days."""

from datetime import timedelta
from itertools import product

import numpy as np

from pipeline.cutoff import DAY
from pipeline.models.days import EPOCH
from pipeline.models.trend import Traffic, Trend
from pipeline.quota.likeness import log_loss
from pipeline.training.validation import Gain, Validation

_DAYS = (1, 3, 7)
_USUAL_DAYS = (14, 28, 89)
_STRENGTHS = (0.25, 0.5, 0.75, 1.0)


def best_trend(
    validation: Validation, predicted: np.ndarray, traffic: Traffic, population: list[float], lookback_days: int
) -> tuple[Trend | None, Gain]:
    """The one that gains most on `predicted`, if any has helped over the whole log."""
    days, day_of_case = np.unique(validation.day, return_inverse=True)

    def gain(trend: Trend) -> Gain:
        by_day = np.array([traffic.multipliers(trend, EPOCH + timedelta(day - 1), population) for day in days.tolist()])
        return validation.gain(predicted, predicted * by_day[day_of_case])

    # A refresh's window has one whole day fewer, and must find the same multipliers as the daily round.
    usual_days = sorted({min(usual, lookback_days - 1) for usual in _USUAL_DAYS})
    trends = [Trend(*values) for values in product(_DAYS, usual_days, _STRENGTHS)]
    tried = [trend for trend in trends if trend.days < trend.usual_days and _has_helped(trend, traffic, population)]
    return max(
        ((trend, gain(trend)) for trend in tried), key=lambda pair: pair[1].mean, default=(None, Gain(0, 0, users=0))
    )


def _has_helped(trend: Trend, traffic: Traffic, population: list[float]) -> bool:
    """To predict the population's own mix. All users share a day's luck, so the validation days alone are too few."""
    days = [day for day in sorted(traffic.clicks) if traffic.sum(day, 1).any()][trend.days + 1 :][-_USUAL_DAYS[-1] :]
    if not days:
        return False
    true = traffic.fold(np.array([traffic.sum(day, 1) for day in days]))
    usual = np.array([traffic.usual_mix(day - DAY, trend.usual_days) for day in days])
    multipliers = np.array([traffic.multipliers(trend, day - DAY, population) for day in days])
    return bool(log_loss(traffic.fold(usual * multipliers), true).sum() < log_loss(traffic.fold(usual), true).sum())
