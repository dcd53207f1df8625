"""The users and days that it takes to see a lift."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from feedquota_client.keys import POINTS
from pipeline.experiments.noise import Noise
from pipeline.experiments.reading import FEWEST_DAYS, FEWEST_USERS, Reading
from pipeline.experiments.sequential import standard_errors

POWER = 0.8
LENGTHS = (7, 14, 21, 28, 42, 56)  # whole weeks, so that each weekday counts alike
MOST_MORE_DAYS = 90


@dataclass(frozen=True)
class Sizing:
    noise: Noise
    users: int  # who clicked in the pre-period
    pre_days: int  # that have a log
    below_caps: float  # the part of the metric that a lift can move
    alpha: float
    arms: int  # beside the control

    @property
    def best_share(self) -> float:
        """Of each arm. A larger one would take more from the control than it gains."""
        return float(1 / (self.arms + np.sqrt(self.arms)))

    def days_for(self, lift: float) -> int | None:
        """The shortest of the `LENGTHS` for which the feed has enough users."""
        return next((days for days in LENGTHS if self.share_for(lift, days)), None)

    def smallest_lift(self, days: int, share: float) -> float:
        """What arms of that share of the users show with the chance `POWER`. It may be infinite."""
        margin = self._margin(days) * np.sqrt(self._spread(np.array(share)))
        return float(margin / (1 - margin) / self.below_caps) if margin < 1 else np.inf

    def share_for(self, lift: float, days: int) -> float | None:
        """The smallest share of the users for each arm, or None if the feed has too few."""
        shares = np.arange(1, int(self.best_share * POINTS) + 1) / POINTS
        is_enough = self._spread(shares) <= self._spread_for(lift, days)
        is_enough &= shares * self.users >= 2 * FEWEST_USERS  # not all of them will click again
        return float(shares[is_enough][0]) if is_enough.any() else None

    def users_for(self, lift: float, days: int) -> int:
        """In each arm, even if the feed would have to grow for that."""
        if share := self.share_for(lift, days):
            return round(share * self.users)
        growth = self._spread(np.array(self.best_share)) / self._spread_for(lift, days)
        return max(round(float(growth) * self.best_share * self.users), 2 * FEWEST_USERS)

    def _spread(self, share: np.ndarray) -> np.ndarray:
        """The variance of the difference between an arm and the control, over that of one point."""
        return (1 / share + 1 / (1 - self.arms * share)) / POINTS

    def _spread_for(self, lift: float, days: int) -> float:
        seen = lift * self.below_caps
        return (seen / (1 + seen) / self._margin(days)) ** 2  # the noise grows with the metric

    def _margin(self, days: int) -> float:
        errors = standard_errors(days, self.alpha) + NormalDist().inv_cdf(POWER)
        return float(errors * np.sqrt(self.noise.variance(days, self.pre_days)))


def more_days(reading: Reading, noise: Noise, pre_days: int) -> int | None:
    """After how many more days at today's split the interval would leave out 0, if the lift stays as it is."""
    comparison, metric = reading.comparison, reading.criteria.metric
    estimate = reading.interval(metric).estimate
    if not comparison.precision[-1]:
        return None
    so_far = comparison.information[-1] / comparison.precision[-1]  # in days of today's split
    days = max(round(so_far), 1)

    def variance(days: int) -> float:
        return noise.variance(days, pre_days) if noise.days > 1 else 1 / days

    for more in range(max(FEWEST_DAYS - comparison.days[-1], 1), MOST_MORE_DAYS + 1):
        half_width = reading.half_width(metric, reading.clock[-1] * (1 + more / so_far))
        if (half_width * estimate.error[-1]) ** 2 * variance(days + more) < estimate.lift[-1] ** 2 * variance(days):
            return more
    return None
