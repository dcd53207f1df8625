"""Predictors that exist only to be compared with."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.models.histories import Histories, Predictor
from pipeline.models.statistical import TokenCounter


@dataclass(frozen=True)
class Population:
    shares: list[float]

    def predict(self, histories: Histories) -> np.ndarray:
        return np.tile(self.shares, (len(histories), 1))


@dataclass(frozen=True)
class Frequencies:
    tokens: int

    def predict(self, histories: Histories) -> np.ndarray:
        return TokenCounter(histories, self.tokens).sum() / np.maximum(histories.lengths, 1)[:, None]


@dataclass(frozen=True)
class Rollout:
    """Predicts a click, appends it and repeats, then counts. With no `paths` it always takes the likeliest token."""

    next_click: Predictor
    steps: int
    paths: int | None = None

    def predict(self, histories: Histories) -> np.ndarray:
        clicked = histories.lengths > 0
        result = self.next_click.predict(histories).astype(float)
        histories = histories.of_users(clicked)
        user = histories.user
        gaps = pd.Series(histories.time).groupby(user).diff()
        gap = gaps.groupby(user).median().fillna(0).to_numpy(np.int64)
        duration = pd.Series(histories.duration).groupby(user).median().to_numpy()
        counts = np.zeros((len(histories), result.shape[1]))
        rng = np.random.default_rng(0)
        for _ in range(self.paths or 1):
            path = histories
            for _ in range(self.steps):
                probabilities = self.next_click.predict(path)
                token = _sample(probabilities, rng) if self.paths else probabilities.argmax(axis=1)
                counts[np.arange(len(path)), token] += 1
                one_click_each = Histories(np.arange(len(path) + 1), token, path.time[path.ends - 1] + gap, duration)
                path = path.followed_by(one_click_each)
        result[clicked] = counts / counts.sum(axis=1, keepdims=True)
        return result


def _sample(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
