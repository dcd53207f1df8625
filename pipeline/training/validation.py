"""Judges on the validation days whether a part of the model earns its place, and how much of it to keep."""

import timeit
from dataclasses import dataclass

import numpy as np

from pipeline.errors import InputError
from pipeline.models.histories import Predictor
from pipeline.quota.policy import Policy
from pipeline.quota.similarity import log_loss
from pipeline.training.data import TrainingData, first_chunks
from pipeline.training.gains import Gain

_MOST_CASES = 100_000
_PORTIONS = (0.25, 0.5, 0.75, 1.0)
_RAKING_STEPS = 5


@dataclass(frozen=True)
class Correction:
    """A portion of a learned correction, and what it gains."""

    portion: float
    whole_gain: Gain
    personal_gain: Gain  # with each day's mean mix taken as known
    shared_gain: Gain  # the rest, which comes from moving everybody alike

    @property
    def gain(self) -> Gain:
        """The gain that it is credited with. A shared loss always counts, a shared gain only if days bear it out."""
        if self.shared_gain.doubt is None:
            return self.whole_gain
        return min(self.whole_gain, self.personal_gain, key=lambda gain: gain.mean)

    @property
    def doubt(self) -> str | None:
        """Why it has not earned its place. Following the population is left to the trend."""
        if self.gain.doubt is None and self.personal_gain.doubt:
            return f"with each day's mean mix taken as known, {self.personal_gain.doubt}"
        return self.gain.doubt


class Validation:
    """The cases from `first_day` on. Predictions for them are (cases, tokens)."""

    def __init__(self, data: TrainingData, policy: Policy, first_day: int) -> None:
        self._policy = policy
        judged = (cases.where((cases.day >= first_day) & policy.has_slot(cases.clicks)) for cases in data.all_cases())
        self.chunks = list(first_chunks(judged, _MOST_CASES))
        if not self.chunks:
            raise InputError(
                "No returning user clicked on a token with a slot on the validation days, so there is nothing to "
                "judge a model on. Check [modalities], or raise training.validation_days."
            )
        day = np.concatenate([chunk.day for chunk in self.chunks])
        self.days, self.day_of_case = np.unique(day, return_inverse=True)
        user = np.concatenate([chunk.user for chunk in self.chunks])
        self._user = np.cumsum(np.diff(user, prepend=user[0]) != 0)  # each file numbers its own from 0
        self._clicks = np.concatenate([chunk.clicks for chunk in self.chunks])

    def predict(self, predictor: Predictor) -> np.ndarray:
        return np.concatenate([predictor.predict(chunk.histories) for chunk in self.chunks]).astype(float)

    def microseconds_a_user(self, predictor: Predictor) -> float:
        histories = self.chunks[0].histories
        times = timeit.repeat(lambda: predictor.predict(histories), number=1, repeat=2)  # the first call warms up
        return min(times) / len(histories) * 1e6

    def token_loss(self, predicted: np.ndarray) -> float:
        """The log loss over the tokens, as the training curve has it."""
        return float(log_loss(predicted, self._clicks / self._clicks.sum(axis=1, keepdims=True)).mean())

    def gains(self, before: np.ndarray, after: np.ndarray, *, personal: bool = False) -> np.ndarray:
        """Each case's gain in log loss over the slots."""
        true, old, new = map(self._policy.fold, (self._clicks, before, after))
        if personal:
            old, new = self._raked(old, true), self._raked(new, true)
        return log_loss(old, true) - log_loss(new, true)

    def daily_means(self, by_case: np.ndarray) -> np.ndarray:
        return np.bincount(self.day_of_case, by_case) / np.bincount(self.day_of_case)

    def best_correction(self, before: np.ndarray, corrected: np.ndarray) -> Correction:
        def keeping(portion: float) -> Correction:
            after = blend(before, corrected, portion)
            whole, personal = self.gains(before, after), self.gains(before, after, personal=True)
            shared = Gain.over_days(self.daily_means(whole - personal))
            whole_gain, personal_gain = Gain.over_users(whole, self._user), Gain.over_users(personal, self._user)
            return Correction(portion, whole_gain, personal_gain, shared)

        return max(map(keeping, _PORTIONS), key=lambda one: one.gain.mean + one.personal_gain.mean)

    def _raked(self, shares: np.ndarray, true: np.ndarray) -> np.ndarray:
        """Each day's shares, scaled by slot until their mean is that day's true one."""
        shares = shares + 1e-12  # a slot may have no token
        for day in range(len(self.days)):
            own = self.day_of_case == day
            for _ in range(_RAKING_STEPS):
                scaled = shares[own] * (true[own].sum(axis=0) + 1) / (shares[own].sum(axis=0) + 1)
                shares[own] = scaled / scaled.sum(axis=1, keepdims=True)
        return shares


def blend(before: np.ndarray, corrected: np.ndarray, portion: float) -> np.ndarray:
    """What scaling the correction's logits by `portion` gives."""
    blended = before ** (1 - portion) * corrected**portion
    return blended / blended.sum(axis=1, keepdims=True)
