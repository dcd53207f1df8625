"""The statistical predictor: decayed click counts that back off to the prior of users with as many clicks."""

from dataclasses import dataclass

import numpy as np

from pipeline.models.days import DAY_MS
from pipeline.models.histories import Histories

COHORT_STARTS = (1, 3, 10, 50, 150)  # sequence lengths


def cohort_of(lengths: np.ndarray) -> np.ndarray:
    return np.searchsorted(COHORT_STARTS[1:], lengths, side="right")


class TokenCounter:
    """Weighted sums of each user's clicks by token."""

    def __init__(self, histories: Histories, tokens: int) -> None:
        user = histories.user
        self._shape = len(histories), tokens
        self._cell = user * tokens + histories.token
        # From the user's own last click, so that a score stays right for as long as the sequence is unchanged.
        self.age_days = ((histories.time[histories.ends[user] - 1] - histories.time) / DAY_MS).astype(np.float32)
        self.log_duration = np.log1p(np.nan_to_num(histories.duration))

    def decay(self, half_life_days: float) -> np.ndarray:
        return np.exp2(self.age_days / -half_life_days)

    def sum(self, weights: np.ndarray | None = None) -> np.ndarray:
        """(users, tokens)"""
        return np.bincount(self._cell, weights, self._shape[0] * self._shape[1]).reshape(self._shape)


@dataclass(frozen=True)
class Statistical:
    duration_weight: float
    half_life_days: float
    prior_strength: float
    priors: list[list[float]]  # (cohorts, tokens)
    population: list[float]  # (tokens,) the prior over all cohorts

    def prior(self, histories: Histories) -> np.ndarray:
        return np.array(self.priors)[cohort_of(histories.lengths)]

    def predict(self, histories: Histories, counter: TokenCounter | None = None) -> np.ndarray:
        counter = counter or TokenCounter(histories, len(self.population))
        score = counter.sum((1 + self.duration_weight * counter.log_duration) * counter.decay(self.half_life_days))
        return backed_off(score, self.prior(histories), self.prior_strength)


def backed_off(score: np.ndarray, prior: np.ndarray, strength: float) -> np.ndarray:
    return (score + strength * prior) / (score.sum(axis=-1, keepdims=True) + strength)
