"""Decides whether to keep a trend, and which. All users share it, so the sample is days."""

from dataclasses import dataclass
from datetime import date
from itertools import product

import numpy as np

from pipeline.models.days import date_of, day_number
from pipeline.models.histories import Predictor
from pipeline.models.trend import ClicksByDay, DailyClicks, Trend
from pipeline.quota.policy import Policy
from pipeline.training.data import TrainingData
from pipeline.training.drift import chance_without_drift
from pipeline.training.gains import FEWEST_DAYS, Gain
from pipeline.training.validation import Validation

_DAYS = (1, 3, 7)
_USUAL_DAYS = (14, 28, 89)
_STRENGTHS = (0.25, 0.5, 0.75, 1.0)
_MOST_JUDGED_DAYS = 28
_FALSE_ALARMS = 0.01  # how often a mix without drift may pass for one with it


@dataclass(frozen=True)
class TrendChoice:
    kept: Trend | None
    gain: Gain | None
    doubt: str | None  # why none is kept


def choose_trend(
    data: TrainingData, policy: Policy, predictor: Predictor, clicks: ClicksByDay, population: list[float]
) -> TrendChoice:
    """The trend that adds most to `predictor`, if the population's mix drifts and following it gains clearly."""
    daily_clicks = DailyClicks(clicks, data.tokens, policy.fold)
    days = [day for day in sorted(clicks) if policy.has_slot(daily_clicks.total(day, 1)[None]).all()]
    trends = _candidates(data.period.lookback_days)
    if not (days and trends):
        return TrendChoice(None, None, "too few days to judge on")
    judged = Validation(data, policy, _first_judged_day(days, data.period.validation))
    predicted = judged.predict(predictor)
    eves = [date_of(day - 1) for day in judged.days.tolist()]

    def daily_gains(trend: Trend) -> np.ndarray:
        factors = np.array([daily_clicks.factors(trend, eve, population) for eve in eves])
        return judged.daily_means(judged.gains(predicted, predicted * factors[judged.day_of_case]))

    gains = np.array([daily_gains(trend) for trend in trends])  # (trends, days)
    gain = Gain.over_days(_gains_of_others_choice(gains))
    drift_doubt = _doubt_of_drift(daily_clicks, days) if gain.size >= FEWEST_DAYS else None
    doubt = drift_doubt or gain.doubt
    return TrendChoice(None if doubt else trends[gains.sum(axis=1).argmax()], gain, doubt)


def _candidates(lookback_days: int) -> list[Trend]:
    # A refresh's window has one whole day fewer, and must find the same factors as the daily round.
    usual_days = sorted({min(usual, lookback_days - 1) for usual in _USUAL_DAYS})
    trends = [Trend(*values) for values in product(_DAYS, usual_days, _STRENGTHS)]
    return [trend for trend in trends if trend.days < trend.usual_days]


def _first_judged_day(days: list[date], validation: date) -> int:
    """The start of the log's later half. Factors come from earlier days alone, so training days can judge them too."""
    later_half = days[len(days) // 2 :][-_MOST_JUDGED_DAYS:]
    return day_number(min(later_half[0], validation))


def _gains_of_others_choice(gains: np.ndarray) -> np.ndarray:
    """Each day's gain under the trend that did best on the other days, so that no day both picks and judges."""
    on_other_days = gains.sum(axis=1, keepdims=True) - gains
    return gains[on_other_days.argmax(axis=0), np.arange(gains.shape[1])]


def _doubt_of_drift(daily_clicks: DailyClicks, days: list[date]) -> str | None:
    mixes = daily_clicks.fold(np.array([daily_clicks.total(day, 1) for day in days[-max(_USUAL_DAYS) :]]))
    chance = chance_without_drift(mixes, _DAYS)
    if chance <= _FALSE_ALARMS:
        return None
    return f"no clear drift over {len(mixes)} days: p = {chance:.2g}, above {_FALSE_ALARMS}"
