"""A simulated closed loop, in which users click only on what their quotas show, to compare policies in."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np

from feedquota_client.keys import POINTS
from pipeline.cutoff import DAY
from pipeline.quota.draws import daily_draws, salt_of
from pipeline.quota.durations import Durations
from pipeline.quota.policy import Policy
from pipeline.quota.rates import DAILY_DECAY, Seen, optimistic_rates, shares_by_rate, starved_slots
from pipeline.quota.settings import Objective, QuotaSettings, Rounding

SLOTS = ["article", "video", "mini_video", "post"]
PAGE = 10
FIXED_MIX = np.array([2, 3, 3, 2])
SECONDS = np.array([60, 90, 15, 25])  # of a click

_MEAN_APPEAL = np.array([0.10, 0.16, 0.13, 0.08])
_DAILY_DRIFT = 0.01
_START = date(2026, 3, 1)
_DEFAULT_ROUNDING = QuotaSettings().rounding
_RULES = QuotaSettings(page_size=PAGE).rules(SLOTS)
_FIXED_DAYS, _POLICY_DAYS, _JUDGED_DAYS = 14, 120, 30
_PRIOR_CLICKS = 8  # of the click policy


class Users:
    def __init__(self, users: int, fatigue: float, seed: int) -> None:
        self.reseed(seed)
        self.appeal = self._new_appeal(users)
        self._pages_a_day = self._tastes.lognormal(0.5, 0.7, users)
        self.points = np.random.default_rng([seed, 2]).integers(POINTS, size=users)  # that their daily draws start from
        self._tiring = fatigue ** np.arange(PAGE)

    def reseed(self, seed: int) -> None:
        # Apart, so that every policy meets the same users with the same changes of taste.
        self._tastes, self._luck = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])

    def drift(self) -> None:
        changes = self._tastes.random(len(self.appeal)) < _DAILY_DRIFT
        self.appeal[changes] = self._new_appeal(changes.sum())

    def visit(self, counts: np.ndarray) -> Seen:
        """A day on which all of a user's pages have their (users, slots) counts."""
        pages = self._tastes.poisson(self._pages_a_day)[:, None, None]
        shown = self._luck.binomial(pages, _filled(counts))
        return Seen(shown.sum(axis=2), self._luck.binomial(shown, self._chances).sum(axis=2))

    def expected_clicks(self, counts: np.ndarray) -> np.ndarray:
        """(users, slots)"""
        return self._pages_a_day[:, None] * (_filled(counts) * self._chances).sum(axis=2)

    def best_counts(self) -> np.ndarray:
        """The oracle's counts: each place goes to the largest gain."""
        best_places = np.argsort(-self._chances.reshape(len(self.appeal), -1), axis=1, kind="stable")[:, :PAGE]
        return (best_places[:, :, None] // PAGE == np.arange(len(SLOTS))).sum(axis=1)

    @property
    def _chances(self) -> np.ndarray:
        """(users, slots, places) of a click."""
        return self.appeal[:, :, None] * self._tiring

    def _new_appeal(self, users: int) -> np.ndarray:
        return np.clip(_MEAN_APPEAL * self._tastes.lognormal(-0.25, 0.7, (users, len(SLOTS))), 0.002, 0.9)


Chooser = Callable[[Users, Seen], np.ndarray]  # gives (users, slots) shares


def by_oracle(users: Users, seen: Seen) -> np.ndarray:
    return users.best_counts() / PAGE


def by_clicks(users: Users, seen: Seen, worth: np.ndarray | float = 1) -> np.ndarray:
    population = seen.clicked.sum(axis=0) / seen.clicked.sum()
    shares = (seen.clicked + _PRIOR_CLICKS * population) * worth
    return shares / shares.sum(axis=1, keepdims=True)


def by_rates(users: Users, seen: Seen, worth: np.ndarray | float = 1) -> np.ndarray:
    everybody = Seen(seen.shown.sum(axis=0)[None], seen.clicked.sum(axis=0)[None])
    return shares_by_rate(optimistic_rates(seen, everybody) * worth, starved_slots(seen, everybody, _RULES), _RULES)


def for_minutes(choose: Callable[..., np.ndarray]) -> Chooser:
    durations = Durations(means=dict(zip(SLOTS, SECONDS.tolist(), strict=True)))
    policy = Policy.of_slots(SLOTS, QuotaSettings(objective=Objective(clicks=0, minutes=1))).aimed({}, durations)
    return partial(choose, worth=policy.token_factors)


@dataclass(frozen=True)
class Outcome:
    lift: float  # in expected clicks over the fixed mix, on the last days
    time_lift: float  # the same in time spent
    never_shown: float  # the share of users with a slot that got no place on any of those days


def run_loop(
    choose: Chooser, fatigue: float, *, drift: bool, seed: int, size: int = 5000, rounding: Rounding = _DEFAULT_ROUNDING
) -> Outcome:
    """Serve a policy for some months. Users get the counts that a round stores, as lookups without a request id do."""
    policy = Policy.of_slots(SLOTS, QuotaSettings(page_size=PAGE, rounding=rounding))
    users = Users(size, fatigue, seed)
    fixed = np.tile(FIXED_MIX, (size, 1))
    seen = Seen(np.zeros(fixed.shape), np.zeros(fixed.shape))
    places = np.zeros(fixed.shape)
    clicks = np.zeros((2, len(SLOTS)))  # under the policy, and under the fixed mix
    for day in range(-_FIXED_DAYS, _POLICY_DAYS):
        if drift:
            users.drift()
        draws = daily_draws(users.points, salt_of(_START + DAY * day))
        counts = fixed if day < 0 else policy.round(choose(users, seen), draws)[1]
        if day >= _POLICY_DAYS - _JUDGED_DAYS:
            clicks += [users.expected_clicks(pages).sum(axis=0) for pages in (counts, fixed)]
            places += counts
        seen = after_a_day(seen, users.visit(counts))
    in_all, time = clicks.sum(axis=1), clicks @ SECONDS
    return Outcome(in_all[0] / in_all[1] - 1, time[0] / time[1] - 1, float((places == 0).any(axis=1).mean()))


def after_a_day(seen: Seen, today: Seen) -> Seen:
    return Seen(DAILY_DECAY * seen.shown + today.shown, DAILY_DECAY * seen.clicked + today.clicked)


def _filled(counts: np.ndarray) -> np.ndarray:
    """(users, slots, places) 1 where a slot has its first item, its second, and so on."""
    return np.clip(counts[:, :, None] - np.arange(PAGE), 0, 1)
