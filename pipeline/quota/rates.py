"""Shares from clicks per impression. Clicks alone would mostly tell us what we had chosen to show."""

from dataclasses import dataclass

import numpy as np

from feedquota_client.rounding import Rules

DAILY_DECAY = 0.97
_PRIOR_CLICKS = 2  # at the population's rate
_OPTIMISM = 0.35  # standard deviations of the gamma posterior
_POWER = 6
_STARVED = 0.01  # of a user's impressions
_PLACES_FOR_EACH_LIFT = 5


@dataclass(frozen=True)
class Seen:
    """Decayed counts, each (users, slots)."""

    shown: np.ndarray
    clicked: np.ndarray


def optimistic_rates(users: Seen, everybody: Seen) -> np.ndarray:
    """Shrunk toward the population's rate, and raised by more where less was shown. `everybody` has one row."""
    overall = (everybody.clicked.sum() + 1) / (everybody.shown.sum() + 1)
    population = (everybody.clicked + _PRIOR_CLICKS) / (everybody.shown + _PRIOR_CLICKS / overall)
    clicks, shown = users.clicked + _PRIOR_CLICKS, users.shown + _PRIOR_CLICKS / population
    return (clicks + _OPTIMISM * np.sqrt(clicks)) / shown


def starved_slots(users: Seen, everybody: Seen, rules: Rules) -> np.ndarray:
    """(users, slots) true for the few slots that a user has seen least of, if that is next to nothing."""
    # A slot that cannot be shown would stay the most starved for ever, and keep the others waiting.
    can_be_shown = (np.array(rules.caps) > 0) & (everybody.shown > 0)
    in_all = users.shown.sum(axis=1, keepdims=True)
    part = np.divide(users.shown, in_all, out=np.ones(users.shown.shape), where=can_be_shown & (in_all > 0))
    rank = part.argsort(axis=1, kind="stable").argsort(axis=1)
    return (part < _STARVED) & (rank < max(rules.page_size // _PLACES_FOR_EACH_LIFT, 1))


def shares_by_rate(rates: np.ndarray, starved: np.ndarray, page_size: int) -> np.ndarray:
    """A starved slot gets at least one place, or closest rounding would never give it another chance."""
    shares = (rates / rates.max(axis=1, keepdims=True)) ** _POWER
    shares /= shares.sum(axis=1, keepdims=True)
    lifted = starved & (shares < 1 / page_size)
    others = np.where(lifted, 0, shares)
    left = 1 - lifted.sum(axis=1, keepdims=True) / page_size
    return lifted / page_size + left * others / others.sum(axis=1, keepdims=True)
