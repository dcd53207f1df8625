"""How wide an interval must be to hold on every day at once: the normal-mixture confidence sequence.

It is Robbins's boundary, tuned as in Howard, Ramdas, McAuliffe and Sekhon (2021), "Time-uniform, nonparametric,
nonasymptotic confidence sequences". Its clock counts days as if each brought independent noise. A user's days are
alike, so readings differ less from day to day than it allows for, which errs on the safe side.
"""

import numpy as np
from numpy.typing import ArrayLike

TIGHTEST_DAY = 14
_TUNED_FOR_ALPHA = 0.05


def mixture_bound(time: ArrayLike, alpha: float, tightest_at: float) -> np.ndarray:
    """What a standard Brownian motion's distance from 0 ever exceeds with a chance of at most `alpha`."""
    twice_log = -2 * np.log(_TUNED_FOR_ALPHA)
    prior = tightest_at / (twice_log + np.log1p(twice_log))
    shifted = np.asarray(time) + prior
    return np.sqrt(shifted * np.log(shifted / (prior * alpha**2)))


def standard_errors(days: ArrayLike, alpha: float) -> np.ndarray:
    """The half-width of the interval after so many days, in standard errors. A single look's is 1.96."""
    return mixture_bound(days, alpha, TIGHTEST_DAY) / np.sqrt(days)
