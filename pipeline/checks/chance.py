"""Tells a change in a log's counts from chance.

Clicks come in bursts: a session brings many at once, mostly of one token. So a count's variance is its mean times a
**burst** size, which the usual days show, and a quiet hour proves far less than its clicks suggest.
"""

import numpy as np
from scipy.special import stdtrit, xlogy

BEYOND_CHANCE = 4.5  # standard deviations: a day has many stretches and tokens, and each refresh tries them all

_LIKELY_AFFECTED = 2
_OUTLYING = 0.999
# A few days can agree by luck. So two more are supposed, on which a token's log odds were this far from their mean.
_SUPPOSED_DAYS = 2
_SUPPOSED_SPREAD = 0.5


def from_each_hour(by_hour: np.ndarray) -> np.ndarray:
    """Sum (..., hours) counts from each hour to the last."""
    return by_hour[..., ::-1].cumsum(axis=-1)[..., ::-1]


def ratio(counts: np.ndarray, of: np.ndarray) -> np.ndarray:
    """Divide, with zero for the result where `of` is zero."""
    return counts / np.where(of > 0, of, np.inf)


def burst_size(counts: np.ndarray, exposure: np.ndarray) -> float:
    """Estimate it from (days, hours) counts, allowing for each day's level and each hour's rate per `exposure`."""
    by_rhythm = exposure * ratio(counts.sum(axis=0), exposure.sum(axis=0))
    fitted = by_rhythm * ratio(counts.sum(axis=1), by_rhythm.sum(axis=1))[:, None]
    freedom = max(len(counts) - 1, 1) / len(counts)
    return max(float(ratio(np.square(counts - fitted).sum(), freedom * fitted.sum())), 1)


def surprise(found: np.ndarray, expected: np.ndarray, burst: float) -> np.ndarray:
    """How many standard deviations each count lies above what was expected, by the quasi-Poisson deviance."""
    deviance = 2 * (xlogy(found, found / np.maximum(expected, 0.5)) - found + np.maximum(expected, 0.5))
    return np.sign(found - expected) * np.sqrt(np.maximum(deviance, 0) / burst)


def first_affected_hour(found: np.ndarray, expected: np.ndarray, burst: float, direction: int) -> int:
    """Where the (hours,) counts most likely began to lie above (1) or below (-1) what was expected."""
    hour = int(np.argmax(direction * surprise(from_each_hour(found), from_each_hour(expected), burst)))
    by_hour = direction * surprise(found, expected, burst)
    while hour and by_hour[hour - 1] > _LIKELY_AFFECTED:  # it began in the middle of that one
        hour -= 1
    return hour


def log_odds(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.log((counts + 0.5) / (totals - counts + 0.5))


def is_outlying(value: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Whether each of the log odds lies outside the prediction interval that its (days, ...) usual ones give."""
    days = len(usual)
    freedom = days - 1 + _SUPPOSED_DAYS
    variance = (days * usual.var(axis=0) + _SUPPOSED_DAYS * _SUPPOSED_SPREAD**2) / freedom
    return np.abs(value - usual.mean(axis=0)) > stdtrit(freedom, _OUTLYING) * np.sqrt(variance * (1 + 1 / days))
