"""Exploratory lifts: by segment, by slot and by day. None of them has a say in a verdict."""

from dataclasses import replace
from datetime import date

import numpy as np

from pipeline.experiments.caps import CAPPED
from pipeline.experiments.criteria import OBJECTIVE
from pipeline.experiments.figures import latest_lift, read_arms, without_lift
from pipeline.experiments.reading import Reading
from pipeline.experiments.sums import ARRIVALS, PeriodSums
from pipeline.experiments.totals import Sums, Totals
from pipeline.records import Json
from pipeline.workdir.experiments import Criteria
from pipeline.workdir.timeline import Assignment

NEW, RETURNING = "new", "returning"


class Breakdown:
    """Of everybody's daily `totals`. The first of the `arms` is the control."""

    def __init__(
        self, totals: Totals, sums: PeriodSums, periods: list[Assignment], arms: list[str], criteria: Criteria
    ) -> None:
        self._totals, self._sums, self._periods, self._arms, self._criteria = totals, sums, periods, arms, criteria
        self._users = {NEW: sums.new[ARRIVALS].sum(), RETURNING: sums.returning["users_who_click"][0].sum()}
        self.users = int(sum(self._users.values()))

    def segments(self, metrics: list[str], contexts: list[str]) -> Json:
        """By segment, arm and metric. A context has a level for its values before the arm."""
        segments: Json = {}
        for name, sums in {NEW: self._sums.new, RETURNING: self._sums.returning}.items():
            segments[name] = self._lifts(sums, metrics, sums[ARRIVALS].sum(), self._users[name])
        of_clicks = [metric for metric in metrics if metric in (OBJECTIVE, *CAPPED)]
        for context in contexts:
            own = {value: sums for value, sums in self._sums.contexts.items() if value.context == context}
            segments[f"context.{context}" if context in (NEW, RETURNING) else context] = {
                value.value: self._lifts(sums, of_clicks, value.users, self.users) for value, sums in own.items()
            }
        return segments

    def by_slot(self) -> Json:
        """The lift in clicks by arm, and then by slot."""
        active = self._totals.users[-1]
        slots = {slot: self._lifts(sums, ["clicks"], active, self.users) for slot, sums in self._sums.slots.items()}
        return {arm: {slot: lifts[arm]["clicks"] for slot, lifts in slots.items()} for arm in self._arms[1:]}

    def by_day(self, whole: dict[str, Reading], without_log: list[date]) -> Json:
        """The lift in each day's own clicks by arm, and then by day."""
        totals = self._totals
        days = {arm: {str(day): without_lift("The log has no clicks.") for day in without_log} for arm in whole}
        for number, row in enumerate(totals.rows):
            own = slice(number, number + 1)
            users = totals.during["days_with_a_click"][own].sum(axis=1)
            of_day = replace(totals, rows=[row], during={"clicks": totals.during["clicks"][own]}, users=users)
            for arm, reading in read_arms(of_day, self._arms, self._criteria).items():
                reading.clock = np.fmax(whole[arm].clock[-1:], 1)  # as many standard errors as the whole test's
                days[arm][str(row.days[0])] = latest_lift(reading, "clicks", self.users)
        return {arm: dict(sorted(by_day.items())) for arm, by_day in days.items()}

    def taken_by_caps(self, metric: str) -> dict[str, float]:
        """The part of each arm's metric that the caps took."""
        taken = self._sums.taken[metric][1:]
        whole = taken + self._sums.new[metric][1:] + self._sums.returning[metric][1:]
        arm_of_point = np.stack([period.arm_of_point for period in self._periods])
        masks = {arm: arm_of_point == number for number, arm in enumerate(self._arms)}
        return {arm: float(taken[own].sum() / (whole[own].sum() or 1)) for arm, own in masks.items()}

    def _lifts(self, sums: Sums, metrics: list[str], active: float, users: float) -> Json:
        """By arm and metric, for a part in which so many users were `active`. Its own past is a covariate too."""
        totals = replace(
            self._totals,
            rows=self._periods,
            during={metric: own[1:] for metric, own in sums.items()},
            before=np.vstack([self._totals.before, *(sums[metric][0] for metric in CAPPED)]),
            users=np.full(len(self._periods), active),
        )
        readings = read_arms(totals, self._arms, self._criteria)
        return {arm: {metric: latest_lift(own, metric, users) for metric in metrics} for arm, own in readings.items()}
