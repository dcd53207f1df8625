"""How the noise in a metric falls as an experiment goes on.

It falls more slowly than 1 / days, since a user's days are alike. So this measures how alike two days are at each
distance, and from that works out what CUPED leaves of the variance of any number of days.
"""

import numpy as np

from pipeline.experiments.criteria import ONCE_A_PERIOD, values_of
from pipeline.experiments.totals import Sums
from pipeline.quota.settings import Objective

_THIN_DAY = 0.25  # of the median day. The log's first day may be only a few hours
_MEASURED_PART = 2 / 3  # of the distances. Few pairs of days are further apart, so those are taken together
_RANK_TOLERANCE = 1e-6
_WEEK = 7


class Noise:
    """From the totals of consecutive days, of which those without a log are zeros."""

    def __init__(self, daily: Sums, metric: str, objective: Objective) -> None:
        covariates = [sums for name, sums in daily.items() if name not in ONCE_A_PERIOD]
        series = [values_of(metric, daily, objective), *covariates]
        volume = series[0].sum(axis=1)
        days = np.flatnonzero(volume > _THIN_DAY * np.median(volume[volume > 0])) if volume.any() else np.arange(0)
        self.days = len(days)
        if self.days > 1:
            self._by_distance = _covariance_by_distance(np.stack([one[days] for one in series], axis=1), days)

    def variance(self, days: int, pre_days: int) -> float:
        """Of a point's total over so many days, relative to its mean. It needs two days of measurements."""
        during, before = np.arange(days) + 1, -1 - np.arange(pre_days)  # day 0 has the start, and is in neither
        plain = self._covariance(during, during)[0, 0]
        if not pre_days:
            return float(plain)
        shared, of_before = self._covariance(during, before)[0, 1:], self._covariance(before, before)[1:, 1:]
        left = plain - shared @ np.linalg.lstsq(of_before, shared, rcond=_RANK_TOLERANCE)[0]
        # Covariances that are extrapolated need not fit together, and then seem to explain even each day's own luck.
        own = self._by_distance[:, 0, 0]
        return float(max(left, (own[0] - own[1:].max()) / days, 0))

    def _covariance(self, some_days: np.ndarray, other_days: np.ndarray) -> np.ndarray:
        """(series, series) between the means over those days."""
        distances = _within(np.abs(some_days[:, None] - other_days), len(self._by_distance) - 1)
        return np.average(self._by_distance, 0, np.bincount(distances.ravel(), minlength=len(self._by_distance)))


def _covariance_by_distance(totals: np.ndarray, days: np.ndarray) -> np.ndarray:
    """(distances, series, series), from (days, series, points) totals."""
    means = totals.mean(axis=2, keepdims=True)
    relative = ((totals - means) / np.where(means > 0, means, 1)).reshape(-1, totals.shape[2])
    shape = totals.shape[:2]
    pairs = (relative @ relative.T / totals.shape[2]).reshape(*shape, *shape).transpose(0, 2, 1, 3)
    own = np.einsum("ddij->dij", pairs)
    # By the variance of the difference between two days, from which users' large lasting differences cancel.
    apart = (own[:, None] + own[None, :] - pairs - pairs.transpose(1, 0, 2, 3)) / 2
    distances = np.abs(days[:, None] - days)
    longest = int(np.ceil(_MEASURED_PART * distances.max()))
    distances = _within(distances, max(longest, _WEEK) if distances.max() >= _WEEK else longest)
    measured = np.unique(distances)
    nearest = measured[np.searchsorted(measured, np.arange(measured[-1] + 1))]
    return own.mean(axis=0) - np.stack([apart[distances == distance].mean(axis=0) for distance in nearest])


def _within(distances: np.ndarray, longest: int) -> np.ndarray:
    """Longer ones count as the longest. But many users have a weekly rhythm, so whole weeks stay among themselves."""
    if longest < _WEEK:
        return np.minimum(distances, longest)
    of_its_kind = np.where(distances % _WEEK == 0, longest - longest % _WEEK, longest - (longest % _WEEK == 0))
    return np.where(distances > longest, of_its_kind, distances)
