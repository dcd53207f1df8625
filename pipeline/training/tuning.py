"""Fits the statistical predictor: priors from the training days, and its three settings from the validation days."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product

import numpy as np

from pipeline.errors import InputError
from pipeline.models.days import Cases
from pipeline.models.statistical import COHORT_STARTS, Statistical, TokenCounter, backed_off, cohort_of
from pipeline.training.data import TrainingData, first_chunks

_DURATION_WEIGHTS = (0, 0.25, 1, 4)
_HALF_LIVES_DAYS = (1, 3, 7, 14, 30, 90, 180, 365, 1000)
_PRIOR_STRENGTHS = tuple(2 ** (power / 2) for power in range(-2, 21))
_COHORT_SHRINKAGE = 100  # cases' worth of the population in a cohort's prior
_MOST_TUNING_CASES = 200_000  # plenty for three numbers


def tune_statistical(data: TrainingData) -> tuple[Statistical, float]:
    """The predictor, and its log loss on the validation days."""
    tokens = len(data.tokens)
    priors, population = _priors(data.training_cases(), tokens)
    losses: dict[tuple[float, float, float], float] = defaultdict(float)
    count = 0
    validation = (cases.where(cases.day >= data.validation_day) for cases in data.all_cases())
    for chunk in first_chunks(validation, _MOST_TUNING_CASES):
        counter = TokenCounter(chunk.histories, tokens)
        prior = priors[cohort_of(chunk.end - chunk.start)]
        shares = chunk.shares
        for half_life in _HALF_LIVES_DAYS:
            decay = counter.decay(half_life)
            clicks, time_spent = counter.sum(decay), counter.sum(decay * counter.log_duration)
            for weight, strength in product(_DURATION_WEIGHTS, _PRIOR_STRENGTHS):
                predicted = backed_off(clicks + weight * time_spent, prior, strength)
                losses[weight, half_life, strength] -= float((shares * np.log(predicted)).sum())
        count += len(chunk)
    if not count:
        raise InputError(
            "No user who clicked on the validation days had clicked before, so there is nothing to tune on. "
            "Check clicks.columns.user_id, or raise training.validation_days."
        )
    best = min(losses, key=losses.__getitem__)
    return Statistical(*best, priors=priors.tolist(), population=population.tolist()), losses[best] / count


def _priors(training: Iterable[Cases], tokens: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cohort's and the population's mean of user-day shares. Pooled clicks would let heavy days speak for all."""
    sums = np.zeros((len(COHORT_STARTS), tokens))
    for cases in training:
        np.add.at(sums, cohort_of(cases.end - cases.start), cases.shares)
    population = backed_off(sums.sum(axis=0), np.full(tokens, 1 / tokens), strength=1)
    return backed_off(sums, population, _COHORT_SHRINKAGE), population
