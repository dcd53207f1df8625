"""What the users of each point did. It is all that the statistics see of the log."""

from dataclasses import dataclass, field

import numpy as np

from pipeline.experiments.criteria import values_of
from pipeline.experiments.lift import without_usual
from pipeline.quota.settings import Objective
from pipeline.workdir.timeline import Assignment

PRE_DAYS = 28  # by default

Sums = dict[str, np.ndarray]  # by metric, each (rows, points)


@dataclass(frozen=True)
class Totals:
    """Of all users by day, or of a segment by period."""

    rows: list[Assignment]
    during: Sums
    before: np.ndarray  # (covariates, points), from the pre-period
    users: np.ndarray  # (rows,) how many have clicked since the start, in all arms together
    objective: Objective
    _adjusted: Sums = field(default_factory=dict, init=False)

    def plain(self, metric: str) -> np.ndarray:
        return values_of(metric, self.during, self.objective)

    def adjusted(self, metric: str) -> np.ndarray:
        if metric not in self._adjusted:
            self._adjusted[metric] = without_usual(self.plain(metric), self.before)
        return self._adjusted[metric]
