"""Tells a mix that drifts from one that only jumps about from day to day."""

import numpy as np

_SHUFFLES = 1999


def chance_without_drift(mixes: np.ndarray, windows: tuple[int, ...]) -> float:
    """A permutation test's p-value: how often the (days, slots) mixes follow the days before as well when shuffled.

    Without drift every order of the days is as likely as the real one, whatever the size and shape of their shocks.
    Each shuffle takes its best window too, so trying several gives luck no help.
    """
    roots = np.sqrt(mixes)  # so that a small slot counts about as it does in log loss
    deviations = roots - roots.mean(axis=0)
    similarity = deviations @ deviations.T
    days = np.arange(len(mixes))
    shuffles = np.random.default_rng(0).permuted(np.tile(days, (_SHUFFLES, 1)), axis=1)
    orders = np.vstack([days, shuffles])
    by_lag = [similarity[orders[:, lag:], orders[:, :-lag]].sum(axis=1) for lag in range(1, max(windows) + 1)]
    by_window = np.cumsum(by_lag, axis=0)[np.array(windows) - 1]
    spread = by_window.std(axis=1, keepdims=True) + 1e-12  # the mix may never change
    best = np.max((by_window - by_window.mean(axis=1, keepdims=True)) / spread, axis=0)
    return float(np.mean(best >= best[0]))
