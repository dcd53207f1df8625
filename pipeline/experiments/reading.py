"""An arm's intervals and its verdict, as they stood after each day."""

from typing import NamedTuple

import numpy as np

from pipeline.experiments.criteria import alpha_of
from pipeline.experiments.lift import Comparison, Estimate
from pipeline.experiments.sequential import standard_errors
from pipeline.experiments.totals import Totals
from pipeline.workdir.experiments import Criteria

FEWEST_USERS = 50  # who click, on each side. With fewer, a mean is too far from normal
FEWEST_DAYS = 2  # for better or worse. A guard can break on the first

BETTER, WORSE, GUARD_BROKEN, CANNOT_TELL = "better", "worse", "guard_broken", "cannot_tell"


class Interval(NamedTuple):
    """The bounds are NaN on the rows that have too little to go by."""

    estimate: Estimate
    low: np.ndarray
    high: np.ndarray


class Reading:
    """Of one among so many `arms` beside the control."""

    def __init__(self, totals: Totals, comparison: Comparison, criteria: Criteria, arms: int) -> None:
        self.totals, self.comparison, self.criteria, self.arms = totals, comparison, criteria, arms
        # As the split would give them, since an arm that drives its users away must still get its verdict.
        self.users = totals.users * comparison.smaller_share
        self.clock = comparison.clock
        self._intervals: dict[str, Interval] = {}

    def half_width(self, metric: str, clock: np.ndarray) -> np.ndarray:
        """In standard errors."""
        return standard_errors(clock, alpha_of(metric, self.criteria, self.arms))

    def interval(self, metric: str) -> Interval:
        if metric not in self._intervals:
            estimate = self.comparison.estimate(self.totals.adjusted(metric))
            half_width = self.half_width(metric, self.clock)
            margin = np.where(self.users >= FEWEST_USERS, half_width * estimate.error, np.nan)
            self._intervals[metric] = Interval(estimate, np.maximum(estimate.lift - margin, -1), estimate.lift + margin)
        return self._intervals[metric]

    def guards_broken(self) -> dict[str, np.ndarray]:
        return {metric: self.interval(metric).high < -loss / 100 for metric, loss in self.criteria.guards.items()}

    def verdicts(self) -> np.ndarray:
        _, low, high = self.interval(self.criteria.metric)
        has_days = self.comparison.days >= FEWEST_DAYS
        is_broken = np.any([np.zeros_like(has_days), *self.guards_broken().values()], axis=0)
        cases = [is_broken, has_days & (low > 0), has_days & (high < 0)]
        return np.select(cases, [GUARD_BROKEN, BETTER, WORSE], CANNOT_TELL)
