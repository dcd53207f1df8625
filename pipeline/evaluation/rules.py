"""The page size, floors and caps that each test day had."""

from dataclasses import asdict, dataclass
from datetime import date
from itertools import groupby

import numpy as np

from feedquota_client.rounding import Rules
from pipeline.cutoff import Cutoff, days_between
from pipeline.feed import Feed
from pipeline.models.days import day_number
from pipeline.quota import vectorised
from pipeline.records import Json
from pipeline.workdir.timeline import Timeline


@dataclass(frozen=True)
class RulesPeriod:
    days: list[date]
    rules: Rules
    were_live: bool  # or else they are the config's


@dataclass(frozen=True)
class DailyRules:
    periods: list[RulesPeriod]

    @classmethod
    def of(cls, feed: Feed, first: date, cutoff: Cutoff) -> "DailyRules":
        swaps = feed.workdir.ledger.swaps_during(cutoff.start_of(first), cutoff.instant, lenient=True)
        timeline = Timeline(swaps, cutoff.zone)
        slots = feed.settings.slots
        runs = groupby(days_between(first, cutoff.day), lambda day: _live_rules(timeline, day, slots))
        configured = feed.settings.quota.rules(slots)
        return cls([RulesPeriod(list(days), live or configured, were_live=live is not None) for live, days in runs])

    def counts(self, shares: np.ndarray, days: np.ndarray) -> np.ndarray:
        """(cases, slots) counts, by closest rounding under the rules of each case's day."""
        counts = np.zeros(shares.shape, int)
        for period in self.periods:
            own = np.isin(days, list(map(day_number, period.days)))
            counts[own] = vectorised.mean_counts(vectorised.quantise(shares[own]), period.rules, "closest")
        return counts

    def describe(self) -> list[Json]:
        return [
            {"from": str(one.days[0]), "to": str(one.days[-1]), "source": "live" if one.were_live else "config"}
            | asdict(one.rules)
            for one in self.periods
        ]


def _live_rules(timeline: Timeline, day: date, slots: list[str]) -> Rules | None:
    """The rules that were live for longest on the day, in the first arm with a quota."""
    hours = [
        (spent, next(arm.rules for arm in pointer.arms if arm.fallback))
        for pointer, spent in timeline.hours_live(day)
        if pointer and pointer.slots == slots and any(arm.fallback for arm in pointer.arms)
    ]
    candidates = (rules for _, rules in hours)
    return max(candidates, key=lambda rules: sum(spent for spent, own in hours if own == rules), default=None)
