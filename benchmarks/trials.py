"""Experiments on users who are held in memory, so that hundreds of splits take seconds.

Only the summing stands in for Spark's, and a test holds the two together. All statistics are the product's.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from feedquota_client.keys import POINTS
from pipeline.cutoff import DAY
from pipeline.experiments.caps import CAPPED, Cap, part_below_caps
from pipeline.experiments.criteria import OF_CLICKS, alpha_of
from pipeline.experiments.noise import Noise
from pipeline.experiments.power import Sizing
from pipeline.experiments.totals import PRE_DAYS, Totals
from pipeline.models.days import date_of
from pipeline.quota.settings import Objective
from pipeline.workdir.experiments import Criteria
from pipeline.workdir.timeline import Assignment

_BY_WEEKDAY = np.array([1, 0.95, 0.95, 0.9, 0.85, 0.6, 0.55])


@dataclass(frozen=True)
class Users:
    """Each user's (users, days) clicks and seconds."""

    clicks: np.ndarray
    seconds: np.ndarray

    def __len__(self) -> int:
        return len(self.clicks)

    def on(self, days: slice | np.ndarray) -> "Users":
        return Users(self.clicks[:, days], self.seconds[:, days])

    @cached_property
    def caps(self) -> dict[str, list[Cap]]:
        days = {metric: [day[day > 0] for day in getattr(self, metric).T] for metric in CAPPED}
        return {metric: [Cap.of(day, np.ones(len(day), int)) for day in own] for metric, own in days.items()}

    @cached_property
    def daily(self) -> list[np.ndarray]:
        """The metrics that add up day by day."""
        capped = [np.minimum(getattr(self, metric), [cap.limit for cap in self.caps[metric]]) for metric in CAPPED]
        return [np.ascontiguousarray(one, float) for one in (*capped, self.clicks > 0)]

    def first_clicks(self, periods: np.ndarray) -> np.ndarray:
        """1 on each user's first day with a click in each period."""
        firsts = np.zeros(self.clicks.shape)
        for period in np.unique(periods):
            clicked = self.clicks[:, periods == period] > 0
            firsts[:, periods == period] = clicked & (clicked.cumsum(axis=1) == 1)
        return firsts


class Trial:
    """The users before an experiment and during it, and the arms' percents on each of its days."""

    def __init__(self, before: Users, during: Users, percents: np.ndarray, among: np.ndarray | None = None) -> None:
        self.rows = assignments(percents)
        periods = np.unique(percents, axis=0, return_inverse=True)[1]
        self._among = np.ones(len(before)) if among is None else among.astype(float)
        self._during = dict(zip(OF_CLICKS, [*during.daily, during.first_clicks(periods)], strict=True))
        self._before = np.stack([*(one.sum(axis=1) for one in before.daily), before.clicks.any(axis=1)], axis=1)
        self._users = (self._among @ during.first_clicks(0 * periods)).cumsum()

    def totals(self, point: np.ndarray) -> Totals:
        summing = _summing(point, self._among)
        during = {metric: np.ascontiguousarray((summing @ own).T) for metric, own in self._during.items()}
        return Totals(self.rows, during, (summing @ self._before).T, self._users, Objective())


def assignments(percents: np.ndarray) -> list[Assignment]:
    """From (days, arms) percents. Each arm grows within a range of its own."""
    starts = np.cumsum([0, *percents.max(axis=0)]) * POINTS / 100
    rows = [Assignment([date_of(0) + number * DAY], np.zeros(POINTS, int)) for number in range(len(percents))]
    for row, of_day in zip(rows, percents, strict=True):
        for arm, (start, percent) in enumerate(zip(starts, of_day, strict=False), 1):
            row.arm_of_point[round(start) : round(start + percent * POINTS / 100)] = arm
    return rows


def sizing(past: Users, criteria: Criteria, arms: int = 1) -> Sizing:
    """As `experiment size` makes it from the days before a start."""
    summing = _summing(points(len(past), seed=10**6), np.ones(len(past)))
    daily = {metric: (summing @ own).T for metric, own in zip(OF_CLICKS, past.daily, strict=False)}
    recent = past.clicks[:, -PRE_DAYS:]
    return Sizing(
        noise=Noise(daily, criteria.metric, criteria.objective),
        users=int(recent.any(axis=1).sum()),
        pre_days=int(recent.any(axis=0).sum()),
        below_caps=part_below_caps(past.caps, criteria),
        alpha=alpha_of(criteria.metric, criteria, arms),
        arms=arms,
    )


def points(users: int, seed: int) -> np.ndarray:
    return np.random.default_rng([seed, 1]).integers(POINTS, size=users)


def _summing(point: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((weights, (point, np.arange(len(point)))), (POINTS, len(point)))


def simulated(users: int, days: int, *, pareto: bool = False, draw: int = 0) -> Users:
    """Long-tailed habits that drift, a weekly rhythm, and users who arrive and leave. Every `draw` has the same."""
    people, rng = np.random.default_rng(0), np.random.default_rng([draw, 2])
    mood = people.normal(0, 0.4, (users, days))
    for day in range(1, days):
        mood[:, day] = 0.95 * mood[:, day - 1] + np.sqrt(1 - 0.95**2) * mood[:, day]
    habit = people.lognormal(-0.9, 1.1, (users, 1)) * np.exp(mood) * _BY_WEEKDAY[np.arange(days) % 7]
    pace = people.lognormal(3.3, 0.5, (users, 1))
    since_arrival = np.arange(days) - people.integers(-14, days, (users, 1))
    is_there = (people.random((users, 1)) < 0.6) | ((since_arrival >= 0) & (since_arrival < 14))
    sessions = rng.poisson(habit * is_there)
    clicks = sessions + rng.poisson(7 * rng.gamma(sessions))
    luck = 1 + rng.pareto(1.3, clicks.shape) if pareto else rng.lognormal(0, 0.4, clicks.shape)
    return Users(clicks.astype(float), clicks * pace * luck)


def kuairand(folder: Path) -> Users:
    log = pd.read_csv(next((folder / "kuairand").glob("log_standard_*_to_5_08_pure.csv*")))
    log = log.query("is_click == 1 and date >= 20220425").drop_duplicates(["user_id", "video_id", "time_ms"])
    return _by_user_and_day(log["user_id"], log["date"], log["play_time_ms"] / 1000)


def complete_journey(folder: Path) -> Users:
    """What was paid stands in for the seconds."""
    log = pd.read_parquet(folder / "complete_journey/transactions.parquet")
    log = log[log["transaction_timestamp"].dt.year == 2017]
    return _by_user_and_day(log["household_id"], log["transaction_timestamp"].dt.dayofyear, log["sales_value"])


def _by_user_and_day(user: pd.Series, day: pd.Series, seconds: pd.Series) -> Users:
    """Days without a row are left out, as the report leaves them out."""
    by_day = seconds.groupby([user, day])
    return Users(*(sums.unstack(fill_value=0).to_numpy(float) for sums in (by_day.size(), by_day.sum())))
