"""An arm's lift over the control.

Arms are compared only within a period of unchanged assignment, so a ramp cannot credit an arm with a good week. The
unit is the point: users fall on points at random, so sums by point give the same estimate and a valid interval, and
their number does not grow with the users'.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from pipeline.workdir.timeline import LEFT_OUT, Assignment

METRICS = ("clicks", "seconds", "days_with_a_click", "users_who_click")
SPLIT_ALARM = 0.001  # the p-value below which a split counts as broken
_Z = float(stats.norm.ppf(0.975))


@dataclass(frozen=True)
class PointTotals:
    """Sums of each metric over the users of each point who clicked in the pre-period."""

    before: np.ndarray  # (points, metrics)
    during: np.ndarray  # (periods, points, metrics)
    periods: list[Assignment]

    @property
    def users(self) -> np.ndarray:
        return self.before[:, METRICS.index("users_who_click")]


def lift(totals: PointTotals, arm: int, metric: str) -> dict[str, float] | None:
    """The arm's lift, or None with nothing to compare. Means are for a user and a day, but for users_who_click."""
    adjusted, plain = (_compare(totals, arm, metric, cuped=cuped) for cuped in (True, False))
    if adjusted is None or plain is None:
        return None
    control, own, variance = adjusted
    *_, plain_variance = plain
    relative = own / control - 1
    error = _Z * variance**0.5
    return {
        "control": control,
        "arm": own,
        "lift": relative,
        "low": relative - error,
        "high": relative + error,
        "variance_reduction": 1 - variance / plain_variance if plain_variance else 0,
    }


def split_p_value(users: list[float], points: list[float]) -> float:
    """The chance of a split at least this far from each arm's share of the points."""
    counted, share = np.array([pair for pair in zip(users, points, strict=True) if any(pair)], float).T
    if len(counted) < 2 or not counted.sum():
        return 1
    if not share.all():  # an arm has users but no points
        return 0
    expected = share / share.sum() * counted.sum()
    return float(stats.chisquare(counted, expected).pvalue)


def users_by_arm(totals: PointTotals, period: Assignment, arms: int) -> tuple[list[float], list[float]]:
    """The users and the points of each arm."""
    kept = period.arm_of_point != LEFT_OUT
    users, points = (np.bincount(period.arm_of_point[kept], weights, arms) for weights in (totals.users[kept], None))
    return users.tolist(), points.tolist()


def _compare(totals: PointTotals, arm: int, metric: str, *, cuped: bool) -> tuple[float, float, float] | None:
    """The control's mean, the arm's, and the variance of their ratio."""
    users = totals.users
    weights = 0.0
    means, errors = np.zeros(2), np.zeros((2, len(users)))
    for period, sums in zip(totals.periods, totals.during[:, :, METRICS.index(metric)], strict=True):
        sides = np.stack([period.arm_of_point == 0, period.arm_of_point == arm])
        sizes = sides @ users
        if sizes.min() < 2:
            continue
        values = sums / (1 if metric == "users_who_click" else len(period.days))
        if cuped:
            values = values - _explained_by_pre_period(values, totals, sides)
        own_means = sides @ values / sizes
        weight = len(period.days) * sizes.prod() / sizes.sum()  # the period's precision
        means += weight * own_means
        # Summed by point, since a user's days are alike from one period to the next.
        errors += weight * sides * (values - own_means[:, None] * users) / sizes[:, None]
        weights += weight
    if not weights or means[0] <= 0:
        return None
    variance = ((errors[1] - errors[0] * means[1] / means[0]) ** 2).sum() / means[0] ** 2
    return float(means[0] / weights), float(means[1] / weights), float(variance)


def _explained_by_pre_period(values: np.ndarray, totals: PointTotals, sides: np.ndarray) -> np.ndarray:
    """CUPED, with the pre-period's clicks, seconds and days as covariates."""
    users, before = totals.users, totals.before[:, :-1]
    both = sides.any(axis=0)
    centred = before - users[:, None] * before[both].sum(axis=0) / users[both].sum()
    slopes = np.linalg.lstsq(np.hstack([centred, (sides * users).T])[both], values[both])[0]
    return centred @ slopes[: centred.shape[1]]
