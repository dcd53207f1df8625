"""Each case's quality, and means with intervals that resample users."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 50


def served_distance(counts: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The part of the page that would have to change slot to match the day's mix."""
    return np.abs(counts / counts.sum(axis=1, keepdims=True) - true).sum(axis=1) / 2


def mean_intervals(values: np.ndarray, user: np.ndarray, weights: np.ndarray | float = 1) -> np.ndarray:
    """(columns, 2): the 95% interval of the mean of each column of (cases, columns), resampling whole users."""
    _, user = np.unique(user, return_inverse=True)
    sums = np.stack([np.bincount(user, weights * column) for column in (*values.T, np.ones(len(user)))], axis=1)
    rng = np.random.default_rng(0)
    users = len(sums)
    totals = []
    for _ in range(_RESAMPLES // _RESAMPLES_AT_ONCE):
        draws = [np.bincount(rng.integers(users, size=users), minlength=users) for _ in range(_RESAMPLES_AT_ONCE)]
        totals.append(np.array(draws, float) @ sums)
    resampled = np.vstack(totals)
    resampled = resampled[resampled[:, -1] > 0]  # a few users may all have no weight
    return np.quantile(resampled[:, :-1] / resampled[:, -1:], [0.025, 0.975], axis=0).T


def compare(cases: Mapping[str, pd.DataFrame], user: np.ndarray, baseline: str) -> dict[str, dict[str, Any]]:
    """Each contestant's means, their intervals, and paired differences from the baseline, from (cases, metrics)."""
    found: dict[str, dict[str, Any]] = {}
    for name, own in cases.items():
        found[name] = dict.fromkeys(own) | {"intervals": {}, f"versus_{baseline}": {}}
        if len(user):
            differences = own - cases[baseline]
            intervals = mean_intervals(np.hstack([own, differences]), user).tolist()
            for metric, interval, paired_interval in zip(own, intervals, intervals[own.shape[1] :], strict=False):
                found[name][metric] = float(own[metric].mean())
                found[name]["intervals"][metric] = interval
                found[name][f"versus_{baseline}"][metric] = paired_difference(differences[metric], *paired_interval)
    return found


def paired_difference(differences: np.ndarray, low: float, high: float) -> dict[str, float]:
    return {"difference": float(differences.mean()), "low": low, "high": high}


def format_difference(paired: Mapping[str, float] | None) -> str:
    return "{difference:+.4f} [{low:+.4f}, {high:+.4f}]".format(**paired) if paired else "-"
