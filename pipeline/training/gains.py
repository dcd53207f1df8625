"""A gain in log loss over the slots, and whether luck could explain it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import stats

from pipeline.quota.similarity import FEWEST_USERS, mean_and_error

LEAST_GAIN = 0.0005  # less than this moves hardly any quota
FEWEST_DAYS = 7  # so that every weekday has its say

_CONFIDENCE = 0.9  # one-sided, over days. It is never the only test: see `Correction` and `choose_trend`


@dataclass(frozen=True)
class Gain:
    mean: float
    error: float
    unit: Literal["users", "days"]
    size: int

    @classmethod
    def over_users(cls, by_case: np.ndarray, user: np.ndarray, weights: np.ndarray | float = 1) -> "Gain":
        """The gain of what differs from user to user. Users are numbered from 0."""
        return cls(*mean_and_error(by_case, user, weights), "users", int(user.max()) + 1)

    @classmethod
    def over_days(cls, by_day: np.ndarray) -> "Gain":
        """The gain of what all users share. They also share a day's luck, so a day counts once, however many came."""
        error = stats.sem(by_day) if len(by_day) > 1 else 0
        return cls(float(by_day.mean()), float(error), "days", len(by_day))

    @property
    def doubt(self) -> str | None:
        """Why the gain is not clear, or None if it is."""
        fewest = FEWEST_USERS if self.unit == "users" else FEWEST_DAYS
        if self.size < fewest:
            return f"too few {self.unit} to judge on: {self.size} of {fewest}"
        if self.mean <= LEAST_GAIN:
            return f"the gain is not above {LEAST_GAIN}"
        errors = 2 if self.unit == "users" else stats.t.ppf(_CONFIDENCE, self.size - 1)
        if self.mean <= errors * self.error:
            return f"the gain is within {errors:.2g} standard errors over {self.size:,} {self.unit}"
        return None
