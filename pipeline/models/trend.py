"""The population's trend: one factor for each token, from what everybody clicked on the last days."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

_STEADYING_CLICKS = 100  # of the usual mix, so that a quiet day moves little
_LARGEST_FACTOR = 2
# Of a slot's mean share. One version may lean one way and the next the other, and together they stay under the 0.1
# that the checks allow by default.
_LARGEST_MOVE = 0.045
_DAMPINGS = np.linspace(1, 0, 101)

ClicksByDay = Mapping[date, Mapping[str, int]]  # and then by token


@dataclass(frozen=True)
class Trend:
    """A token's factor is its share of the last `days` over that of the last `usual_days`, to a power."""

    days: int
    usual_days: int
    strength: float


@dataclass(frozen=True)
class DailyClicks:
    """Everybody's clicks, and the factors that follow from them."""

    clicks: ClicksByDay
    tokens: list[str]
    fold: Callable[[np.ndarray], np.ndarray]  # from (rows, tokens) to (rows, slots) shares

    def total(self, last_day: date, days: int) -> np.ndarray:
        """(tokens,) the clicks of the `days` up to `last_day`."""
        window = [self.clicks.get(last_day - timedelta(age), {}) for age in range(days)]
        return np.array([sum(day.get(token, 0) for day in window) for token in self.tokens], float)

    def factors(self, trend: Trend, last_day: date, population: list[float]) -> np.ndarray:
        """(tokens,) the factors for the day after `last_day`. `population` is the mean of the users' mixes."""
        usual_clicks = self.total(last_day, trend.usual_days) + 1
        usual = usual_clicks / usual_clicks.sum()
        recent = self.total(last_day, trend.days) + _STEADYING_CLICKS * usual
        ratios = recent / recent.sum() / usual
        wanted = np.clip(ratios**trend.strength, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR)
        damped = wanted ** _DAMPINGS[:, None]
        moves = [np.abs(self.fold(damped * mix) - self.fold(mix[None])) for mix in (usual, np.array(population))]
        is_allowed = np.max(moves, axis=(0, 2)) <= _LARGEST_MOVE
        return damped[is_allowed.argmax()]
