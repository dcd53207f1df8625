"""The population's trend: one multiplier for each token, from what everybody clicked on the last days."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

_STEADYING_CLICKS = 100  # of the usual mix, so that a quiet day moves little
_LARGEST_MULTIPLIER = 2
_PART_OF_LIMIT = 0.45  # under half, since one version may lean one way and the next one the other
_DAMPINGS = np.linspace(1, 0, 101)


@dataclass(frozen=True)
class Trend:
    """A token's multiplier is its share of the last `days` over that of the last `usual_days`, to a power."""

    days: int
    usual_days: int
    strength: float


@dataclass(frozen=True)
class Traffic:
    """Everybody's clicks, and how far a trend may move the slots."""

    clicks: Mapping[date, Mapping[str, int]]  # by day and token
    tokens: list[str]
    fold: Callable[[np.ndarray], np.ndarray]  # from (rows, tokens) to (rows, slots) shares
    max_share_change: float  # that the checks allow between two versions

    def sum(self, last_day: date, days: int) -> np.ndarray:
        """(tokens,) clicks."""
        window = [self.clicks.get(last_day - timedelta(age), {}) for age in range(days)]
        return np.array([sum(day.get(token, 0) for day in window) for token in self.tokens], float)

    def usual_mix(self, last_day: date, days: int) -> np.ndarray:
        clicks = self.sum(last_day, days) + 1
        return clicks / clicks.sum()

    def multipliers(self, trend: Trend, last_day: date, population: list[float]) -> np.ndarray:
        """(tokens,) for the day after `last_day`. `population` is the mean of the users' mixes."""
        usual = self.usual_mix(last_day, trend.usual_days)
        recent = self.sum(last_day, trend.days) + _STEADYING_CLICKS * usual
        ratios = recent / recent.sum() / usual
        wanted = np.clip(ratios**trend.strength, 1 / _LARGEST_MULTIPLIER, _LARGEST_MULTIPLIER)
        damped = wanted ** _DAMPINGS[:, None]
        moves = [np.abs(self.fold(damped * mix) - self.fold(mix[None])) for mix in (usual, np.array(population))]
        is_allowed = np.max(moves, axis=(0, 2)) <= _PART_OF_LIMIT * self.max_share_change
        return damped[is_allowed.argmax()]
