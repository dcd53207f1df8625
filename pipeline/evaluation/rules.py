"""The page size, floors and caps that each test day had."""

from dataclasses import asdict, dataclass
from datetime import date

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
        """The rules that were live for longest, in the first arm with a quota. The config's where none were."""
        settings, periods = feed.settings, list[RulesPeriod]()
        swaps = feed.workdir.ledger.swaps_during(cutoff.start_of(first), cutoff.instant, lenient=True)
        timeline = Timeline(swaps, cutoff.zone)
        for day in days_between(first, cutoff.day):
            hours = [
                (spent, next(arm.rules for arm in pointer.arms if arm.fallback))
                for pointer, spent in timeline.hours_live(day)
                if pointer and pointer.slots == settings.slots and any(arm.fallback for arm in pointer.arms)
            ]
            rules = _longest(hours) if hours else settings.quota.rules(settings.slots)
            if periods and (periods[-1].rules, periods[-1].were_live) == (rules, bool(hours)):
                periods[-1].days.append(day)
            else:
                periods.append(RulesPeriod([day], rules, bool(hours)))
        return cls(periods)

    def counts(self, shares: np.ndarray, days: np.ndarray) -> np.ndarray:
        """(cases, slots), by closest rounding."""
        counts = np.zeros(shares.shape, int)
        for period in self.periods:
            own, rules = np.isin(days, list(map(day_number, period.days))), period.rules
            whole = vectorised.quantise(shares[own])
            counts[own] = vectorised.round_counts(whole, rules.page_size, rules.floors, rules.caps)
        return counts

    def describe(self) -> list[Json]:
        return [
            {"from": str(one.days[0]), "to": str(one.days[-1]), "source": "live" if one.were_live else "config"}
            | asdict(one.rules)
            for one in self.periods
        ]


def _longest(hours: list[tuple[float, Rules]]) -> Rules:
    return max((rules for _, rules in hours), key=lambda rules: sum(spent for spent, own in hours if own == rules))
