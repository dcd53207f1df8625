"""An arm's lift over the control.

The unit is the point. Every user is as likely to fall on one point as on another, so totals for each point compare
all users fairly, even if an arm changes who shows up at all. And their number does not grow with the users'.
Arms are compared only within a day or a period of one assignment, so a ramp cannot credit an arm with a good week.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.workdir.timeline import Assignment

_ROUNDING_ERROR = 1e-9


class Estimate(NamedTuple):
    """Each has a value for every row, from that row and those before it. Means are for a point and a day."""

    control: np.ndarray
    arm: np.ndarray
    lift: np.ndarray  # NaN where the control has nothing
    error: np.ndarray  # the lift's standard error. NaN also where nothing varies


def without_usual(values: np.ndarray, before: np.ndarray) -> np.ndarray:
    """CUPED: the (rows, points) values, less what the pre-period's (covariates, points) totals explain."""
    centred = before - before.mean(axis=1, keepdims=True)
    scaled = centred / np.maximum(centred.std(axis=1, keepdims=True), _ROUNDING_ERROR)
    slopes = np.linalg.lstsq(scaled @ scaled.T, scaled @ values.T, rcond=_ROUNDING_ERROR)[0]
    return values - slopes.T @ scaled


class Comparison:
    """One arm against the control, over `rows` that are days or periods."""

    def __init__(self, rows: Sequence[Assignment], arm: int) -> None:
        arm_of_point = np.stack([row.arm_of_point for row in rows])
        sides = np.stack([arm_of_point == 0, arm_of_point == arm])
        self._sides = (sides & sides.any(axis=2, keepdims=True).all(axis=0)).astype(float)  # (2, rows, points)
        sizes = self._sides.sum(axis=2)
        self._sizes = np.maximum(sizes, 1)
        self.precision = sizes.prod(axis=0) / self._sizes.sum(axis=0)  # of one day of each row
        self.smaller_share = np.maximum.accumulate(sizes.min(axis=0)) / arm_of_point.shape[1]
        days = np.array([len(row.days) for row in rows]) * (self.precision > 0)
        self.days = days.cumsum()
        self.information = (days * self.precision).cumsum()
        of_periods = {row.arm_of_point.tobytes(): own for row, own in zip(rows, self.precision, strict=True)}
        self.days_a_period = self.information[-1] / (sum(of_periods.values()) or 1)
        self._weights = self._sides * (self.precision / self._sizes)[:, :, None]
        contrast, in_either = self._weights[1] - self._weights[0], self._sides.sum(axis=0)
        self._overlap = contrast @ contrast.T / np.maximum(in_either @ in_either.T - 2, 1)

    @property
    def clock(self) -> np.ndarray:
        """The information so far, in days of the first split. NaN before there is any."""
        first = self.precision[np.argmax(self.precision > 0)]
        return _over(self.information, first * (self.days > 0))

    def estimate(self, values: np.ndarray) -> Estimate:
        """Compare (rows, points) totals."""
        means = np.einsum("srp,rp->sr", self._sides, values) / self._sizes
        control, arm = (self.precision * means).cumsum(axis=1)
        ratio = _over(arm, control)
        residuals = values * self._sides.sum(axis=0) - np.einsum("srp,sr->rp", self._sides, means)
        # A small arm that happens to lack heavy users looks both worse and steadier, so it borrows the control's
        # variance. One that has a crawler must answer for it with its own.
        variance = np.maximum(self._pooled_variance(residuals), self._own_variance(residuals, ratio))
        error = _over(np.sqrt(variance), control)
        return Estimate(
            control=_over(control, self.information),
            arm=_over(np.maximum(arm, 0), self.information),
            lift=np.maximum(ratio, 0) - 1,
            error=np.where(error > _ROUNDING_ERROR, error, np.nan),
        )

    def _pooled_variance(self, residuals: np.ndarray) -> np.ndarray:
        """With the covariance of every two rows, since a user's days are alike."""
        return (self._overlap * (residuals @ residuals.T)).cumsum(axis=0).cumsum(axis=1).diagonal()

    def _own_variance(self, residuals: np.ndarray, ratio: np.ndarray) -> np.ndarray:
        """By the delta method, but an outlier in the control must not shrink its own part by lowering the ratio."""
        sums = np.zeros_like(self._weights[:, 0])
        variance = np.empty(len(residuals))
        for row, scale in enumerate(np.fmax(ratio, 1)):
            sums += self._weights[:, row] * residuals[row]
            errors = sums[1] - scale * sums[0]
            variance[row] = errors @ errors
        return variance


def _over(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > _ROUNDING_ERROR, denominator, np.nan)
