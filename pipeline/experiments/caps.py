"""The most that one user's day counts for, so that a stuck timer or a crawler cannot decide an experiment."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.experiments.criteria import values_of
from pipeline.workdir.experiments import Criteria

CAPPED = ("clicks", "seconds")
_ONE_IN = 100


class Cap(NamedTuple):
    """Of one metric on one day. All arms share it."""

    limit: float = 0
    users_over: int = 0
    total: float = 0  # of all users, once capped
    total_below: float = 0  # of those who do not reach it

    @classmethod
    def of(cls, values: np.ndarray, users: np.ndarray) -> "Cap":
        """At the 99th percentile of the day's positive `values`, each of which so many `users` had."""
        if not len(values):
            return cls()
        order = np.argsort(-values)
        place = np.searchsorted(users[order].cumsum(), max(users.sum() // _ONE_IN, 1), side="right")
        limit = float(values[order[min(place, len(order) - 1)]])
        return cls(
            limit=limit,
            users_over=int(users @ (values > limit)),
            total=float(users @ np.minimum(values, limit)),
            total_below=float(users @ (values * (values < limit))),
        )


Caps = Mapping[str, Sequence[Cap]]  # by metric and day


def part_below_caps(caps: Caps, criteria: Criteria) -> float:
    """The part of the deciding metric that a lift can still move."""
    if criteria.metric.startswith("days_"):
        return 1
    totals = {metric: np.array([[cap.total, cap.total_below] for cap in caps[metric]]) for metric in CAPPED}
    total, below = values_of(criteria.metric, totals, criteria.objective).sum(axis=0)
    return float(below / total)
