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
        """By arm, and then by day."""
        days = [Assignment([day], period.arm_of_point) for period in totals.periods for day in period.days]
        return self._lifts(arms, {str(one.days[0]): self._totals(totals, [one]) for one in sorted(days, key=_start)})

    def lift_by_slot(self, totals: PointTotals, arms: list[str], policy: Policy) -> Json:
        """By arm, and then by slot."""
        tokens = {slot: list(map(policy.tokens.index, own)) for slot, own in policy.folding.items()}
        return self._lifts(arms, {slot: self._totals(totals, totals.periods, own) for slot, own in tokens.items()})

    def _lifts(self, arms: list[str], parts: dict[str, PointTotals]) -> Json:
        return {
            arm: {name: lift(totals, number, "clicks") for name, totals in parts.items()}
            for number, arm in enumerate(arms)
            if number
        }

    def _totals(self, totals: PointTotals, periods: list[Assignment], tokens: list[int] | None = None) -> PointTotals:
        """With clicks as their only metric."""
        day, point, token, clicks = (self.rows[name].to_numpy() for name in ("day", "point", "token", "clicks"))
        is_wanted, sums = np.isin(token, tokens) if tokens else True, []
        for period in periods:
            own = is_wanted & np.isin(day, [(when - self.first_day).days for when in period.days])
            sums.append(np.bincount(point[own], clicks[own], POINTS))
        return replace(totals, during=np.array(sums, float)[:, :, None], periods=periods)


def _start(period: Assignment) -> date:
    return period.days[0]
