"""Whether each arm has the share of the users that it was given."""

import numpy as np
from scipy import stats

from pipeline.records import Json
from pipeline.split import percent_of
from pipeline.workdir.pointer import Pointer
from pipeline.workdir.timeline import LEFT_OUT, Assignment

_ALARM = 0.001  # the p-value below which a split counts as broken


def check_split(returning: np.ndarray, periods: list[Assignment], at_start: Pointer) -> Json:
    """Count each point's `returning` users, and those in Redis: either can lose some of one arm.

    Both were there before the start. An arm that wins more new users has not broken the split.
    """
    splits = [users_by_arm(returning, period, len(at_start.arms)) for period in periods]
    splits.append(([arm.users for arm in at_start.arms], [percent_of(arm.points) for arm in at_start.arms]))
    p_value = min(min(split_p_value(*split) for split in splits) * len(splits), 1)  # Bonferroni's correction
    return {"ok": p_value >= _ALARM, "p_value": p_value}


def split_p_value(users: list[float], points: list[float]) -> float:
    """The chance of a split at least this far from each arm's share of the points."""
    counted, share = np.array([pair for pair in zip(users, points, strict=True) if any(pair)], float).T
    if len(counted) < 2 or not counted.sum():
        return 1
    if not share.all():  # an arm has users but no points
        return 0
    expected = share / share.sum() * counted.sum()
    return float(stats.chisquare(counted, expected).pvalue)


def users_by_arm(users: np.ndarray, period: Assignment, arms: int) -> tuple[list[float], list[float]]:
    """The users and the points of each arm, from the users of each point."""
    kept = period.arm_of_point != LEFT_OUT
    counted, points = (np.bincount(period.arm_of_point[kept], weights, arms) for weights in (users[kept], None))
    return counted.tolist(), points.tolist()
