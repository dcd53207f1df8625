"""Judges on the validation days whether a part of the model earns its place, and how much of it to keep."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.models.histories import Predictor
from pipeline.quota.likeness import FEWEST_USERS, log_loss, mean_and_error
from pipeline.quota.policy import Policy
from pipeline.training.data import TrainingData, first_chunks

_MOST_CASES = 100_000
_PORTIONS = (0.25, 0.5, 0.75, 1.0)
_LEAST_GAIN = 0.0005  # in log loss. Less than this moves hardly any quota
_LEVELLING_STEPS = 5


@dataclass(frozen=True)
class Gain:
    """In log loss over the slots, with a standard error that takes each user's days together."""

    mean: float
    error: float
    users: int

    def is_clear(self, standard_errors: float = 2) -> bool:
        return self.users >= FEWEST_USERS and self.mean > max(standard_errors * self.error, _LEAST_GAIN)


@dataclass(frozen=True)
class Correction:
    """The best portion of a learned correction, and what that gains."""

    portion: float
    gain: Gain
    personal_gain: Gain  # with each day's mean mix taken as known

    @property
    def is_clear(self) -> bool:
        """A few days cannot show that the population's mix will stay where a correction happens to put it."""
        return self.gain.is_clear() and self.personal_gain.is_clear()


class Validation:
    """The validation days' cases. Predictions for them are (cases, tokens)."""

    def __init__(self, data: TrainingData, policy: Policy) -> None:
        self._policy = policy
        held_out = (
            cases.where((cases.day >= data.validation_day) & policy.has_slot(cases.clicks))
            for cases in data.all_cases()
        )
        self.chunks = list(first_chunks(held_out, _MOST_CASES))

    def __len__(self) -> int:
        return sum(map(len, self.chunks))

    @cached_property
    def day(self) -> np.ndarray:
        return np.concatenate([chunk.day for chunk in self.chunks])

    @cached_property
    def _user(self) -> np.ndarray:
        user = np.concatenate([chunk.user for chunk in self.chunks])
        return np.cumsum(np.diff(user, prepend=user[0]) != 0)  # each file numbers its own from 0

    @cached_property
    def _clicks(self) -> np.ndarray:
        return np.concatenate([chunk.clicks for chunk in self.chunks])

    def predict(self, predictor: Predictor) -> np.ndarray:
        return np.concatenate([predictor.predict(chunk.histories) for chunk in self.chunks]).astype(float)

    def microseconds_a_user(self, predictor: Predictor) -> float:
        histories, times = self.chunks[0].histories, []
        for _ in range(2):  # the first call warms up
            started = time.perf_counter()
            predictor.predict(histories)
            times.append(time.perf_counter() - started)
        return min(times) / len(histories) * 1e6

    def token_loss(self, predicted: np.ndarray) -> float:
        """As the training curve has it."""
        return float(log_loss(predicted, self._clicks / self._clicks.sum(axis=1, keepdims=True)).mean())

    def gain(self, before: np.ndarray, after: np.ndarray, *, personal: bool = False) -> Gain:
        true, (old, new) = self._policy.fold(self._clicks), map(self._policy.fold, (before, after))
        if personal:
            old, new = self._levelled(old, true), self._levelled(new, true)
        return Gain(
            *mean_and_error(log_loss(old, true) - log_loss(new, true), self._user), users=int(self._user[-1]) + 1
        )

    def best_correction(self, before: np.ndarray, corrected: np.ndarray) -> Correction:
        def keeping(portion: float) -> Correction:
            after = blend(before, corrected, portion)
            return Correction(portion, self.gain(before, after), self.gain(before, after, personal=True))

        return max(map(keeping, _PORTIONS), key=lambda one: one.gain.mean + one.personal_gain.mean)

    def _levelled(self, shares: np.ndarray, true: np.ndarray) -> np.ndarray:
        """Each day's shares, scaled by slot until their mean is that day's true one."""
        shares = shares + 1e-12  # a slot may have no token
        for day in np.unique(self.day):
            own = self.day == day
            for _ in range(_LEVELLING_STEPS):
                scaled = shares[own] * (true[own].sum(axis=0) + 1) / (shares[own].sum(axis=0) + 1)
                shares[own] = scaled / scaled.sum(axis=1, keepdims=True)
        return shares


def blend(before: np.ndarray, corrected: np.ndarray, portion: float) -> np.ndarray:
    """What scaling the correction's logits by `portion` gives."""
    blended = before ** (1 - portion) * corrected**portion
    return blended / blended.sum(axis=1, keepdims=True)
