"""Decides which contexts earn their place, for users with a quota and for new ones, and learns their multipliers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pipeline.errors import InputError
from pipeline.quota.context import FEWEST_USERS, LONGEST_VALUE, MOST_VALUES, Context, Rows
from pipeline.quota.similarity import loss_of_clicks
from pipeline.records import Json
from pipeline.training.context_clicks import ContextClicks
from pipeline.training.context_fit import Term, fit_multipliers, multiplied
from pipeline.training.gains import Gain

DAYS = 28

_PRIORS = (2, 16, 128)
_JUDGED_PARTS = 3  # of the later half of the days
_ORDINARY = 0.99  # of the users. A busier one counts as the busiest of those


def refuse_many_values(clicks: ContextClicks) -> None:
    for name, values in clicks.values.items():
        if len(values.categories) > MOST_VALUES:
            raise InputError(
                f"context.{name} has {len(values.categories):,} values, and the limit is {MOST_VALUES}. Remove it, or "
                'put its values into a few groups with { sql = "..." }.'
            )


def learn_contexts(
    clicks: ContextClicks, shares: np.ndarray, is_new: np.ndarray, slots: list[str]
) -> tuple[list[Context], list[Json]]:
    """From folded clicks and their predicted shares. Returns the contexts that are kept, and what each one gained."""
    returning, new = (_Group(clicks.where(rows), shares[rows], slots) for rows in (~is_new, is_new))
    choices = {"returning": returning.choose(), "new": new.choose()}
    users, fallback = returning.tables(choices["returning"]), new.tables(choices["new"])
    contexts = [
        Context(name, users.get(name, {}), fallback.get(name, {}), returning.traffic(name) if name in users else {})
        for name in users | fallback
    ]
    return contexts, [choice.describe(group) for group, own in choices.items() for choice in own]


@dataclass(frozen=True)
class _Choice:
    name: str
    term: Term
    gain: Gain | None
    doubt: str | None  # why it is not kept

    def describe(self, group: str) -> Json:
        return {
            "context": self.name,
            "users": group,
            "values": self.term.values,
            "kept": self.doubt is None,
            "gain": self.gain.mean if self.gain else None,
            "standard_error": self.gain.error if self.gain else None,
            "reason": self.doubt,
        }


@dataclass(frozen=True)
class _Trial:
    """Some days, to be judged with multipliers from the days before them."""

    earlier: np.ndarray  # rows
    judged: np.ndarray
    shares: np.ndarray  # of every row, under what is kept so far


class _Group:
    """The clicks of the users who have a quota, or of those who have none."""

    def __init__(self, clicks: ContextClicks, shares: np.ndarray, slots: list[str]) -> None:
        self._clicks, self._shares, self._slots = clicks, shares, slots
        self._user = pd.factorize(clicks.user_id)[0]
        totals = np.bincount(self._user, clicks.clicks)
        most = np.quantile(totals, _ORDINARY) if len(totals) else 0
        self._weights = clicks.clicks * np.minimum(most / totals, 1)[self._user]
        self._values = {name: self._storable(values) for name, values in clicks.values.items()}
        # What all of them share is no context's gain.
        self._level = Term(np.zeros(len(clicks), int), values=1, prior=1)

    def choose(self) -> list[_Choice]:
        """Each context is judged on top of those that were kept before it, from the best alone to the worst."""
        trials = self._extended(list(self._trials()), self._level)
        alone = [self._judge(name, trials) for name in self._values]
        choices: list[_Choice] = []
        for choice in sorted(alone, key=lambda one: -one.gain.mean if one.gain else np.inf):
            is_first = all(earlier.doubt for earlier in choices)
            choices.append(choice if is_first else self._judge(choice.name, trials))
            if choices[-1].doubt is None:
                trials = self._extended(trials, choices[-1].term)
        return choices

    def tables(self, choices: list[_Choice]) -> dict[str, Rows]:
        """The kept contexts' multipliers, from all the days. The first also carries what all the users share."""
        if not (kept := [choice for choice in choices if choice.doubt is None]):
            return {}
        terms = [self._level, *(choice.term for choice in kept)]
        level, first, *others = fit_multipliers(self._shares, self._clicks.kind, self._weights, terms)
        usual = np.average(self._shares, axis=0, weights=self._weights)
        tables = {}
        for choice, multipliers in zip(kept, [first * level[0], *others], strict=True):
            rows = (multipliers / (multipliers @ usual)[:, None]).round(4)[:-1].tolist()
            by_value = zip(self._values[choice.name].categories, rows, strict=True)
            tables[choice.name] = {value: dict(zip(self._slots, row, strict=True)) for value, row in by_value}
        return tables

    def traffic(self, name: str) -> dict[str, float]:
        clicks = pd.Series(self._weights).groupby(self._values[name], observed=False).sum()
        return (clicks / self._weights.sum()).round(6).to_dict()

    def _storable(self, values: pd.Categorical) -> pd.Categorical:
        users = pd.Series(self._user).groupby(values, observed=True).nunique()
        common = users.index[users >= FEWEST_USERS]
        return values.set_categories([value for value in common if len(value.encode()) <= LONGEST_VALUE])

    def _trials(self) -> Iterator[_Trial]:
        day, days = self._clicks.period, np.unique(self._clicks.period)
        later_half = days[max(len(days) // 2, 1) :]
        for part in filter(len, np.array_split(later_half, _JUDGED_PARTS)):
            yield _Trial(np.flatnonzero(day < part[0]), np.flatnonzero(np.isin(day, part)), self._shares)

    def _extended(self, trials: list[_Trial], term: Term) -> list[_Trial]:
        def extend(trial: _Trial) -> _Trial:
            rows = trial.earlier
            observed = self._clicks.kind[rows], self._weights[rows]
            [multipliers] = fit_multipliers(trial.shares[rows], *observed, [term.of_rows(rows)])
            return replace(trial, shares=multiplied(trial.shares, multipliers, term))

        return list(map(extend, trials))

    def _judge(self, name: str, trials: list[_Trial]) -> _Choice:
        values = self._values[name]
        terms = [Term(values.codes.astype(int), len(values.categories), prior) for prior in _PRIORS]
        if not trials:
            return _Choice(name, terms[0], None, "such users clicked on fewer than 2 days")
        if not len(values.categories):
            return _Choice(name, terms[0], None, f"no value of up to {LONGEST_VALUE} bytes has {FEWEST_USERS} users")
        rows = np.concatenate([trial.judged for trial in trials])
        user = pd.factorize(self._user[rows])[0]

        def losses(trials: list[_Trial]) -> np.ndarray:
            return loss_of_clicks(np.concatenate([one.shares[one.judged] for one in trials]), self._clicks.kind[rows])

        def with_term(term: Term) -> _Choice:
            gain = Gain.over_users(losses(trials) - losses(self._extended(trials, term)), user, self._weights[rows])
            return _Choice(name, term, gain, gain.doubt)

        return max(map(with_term, terms), key=lambda choice: choice.gain.mean if choice.gain else 0)
