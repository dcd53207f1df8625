"""The lift in clicks on each day, and in each slot."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pyarrow as pa

from feedquota_client.keys import POINTS
from pipeline.experiments.lift import PointTotals, lift
from pipeline.quota.policy import Policy
from pipeline.records import Json
from pipeline.workdir.timeline import Assignment


@dataclass(frozen=True)
class PointClicks:
    first_day: date
    rows: pa.Table  # as sql/point_clicks.sql gives them

    def lift_by_day(self, totals: PointTotals, arms: list[str]) -> Json:
        """The lift in clicks by arm, and then by day."""
        days = {day: Assignment([day], period.arm_of_point) for period in totals.periods for day in period.days}
        return _lifts(arms, {str(day): self._totals(totals, [days[day]]) for day in sorted(days)})

    def lift_by_slot(self, totals: PointTotals, arms: list[str], policy: Policy) -> Json:
        """The lift in clicks by arm, and then by slot."""
        tokens = {slot: list(map(policy.tokens.index, own)) for slot, own in policy.folding.items()}
        return _lifts(arms, {slot: self._totals(totals, totals.periods, own) for slot, own in tokens.items()})

    def _totals(self, totals: PointTotals, periods: list[Assignment], tokens: list[int] | None = None) -> PointTotals:
        """The totals of these periods, with the clicks on `tokens`, or on all, as their only metric."""
        day, point, token, clicks = (self.rows[name].to_numpy() for name in ("day", "point", "token", "clicks"))
        is_wanted = np.isin(token, tokens) if tokens else True
        sums = []
        for period in periods:
            own = is_wanted & np.isin(day, [(when - self.first_day).days for when in period.days])
            sums.append(np.bincount(point[own], clicks[own], POINTS))
        return replace(totals, during=np.array(sums, float)[:, :, None], periods=periods)


def _lifts(arms: list[str], parts: dict[str, PointTotals]) -> Json:
    treated = enumerate(arms[1:], 1)
    return {arm: {name: lift(totals, number, "clicks") for name, totals in parts.items()} for number, arm in treated}
