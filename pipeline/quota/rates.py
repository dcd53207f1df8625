"""Shares from clicks per impression. Clicks alone would mostly tell us what we had chosen to show."""

from dataclasses import dataclass

import numpy as np

from feedquota_client.rounding import Rules

DAILY_DECAY = 0.97
_PRIOR_CLICKS = 2  # at the population's rate
_OPTIMISM = 0.35  # standard deviations of the gamma posterior
POWER = 6
_LEAST_RATIO = 1e-9  # to the best rate, so that a slot of no worth can still fill what caps leave
_STARVED = 0.01  # of a user's impressions
_PLACES_FOR_EACH_LIFT = 5
_BISECTION_STEPS = 128 / 2.0 ** np.arange(28)


@dataclass(frozen=True)
class Seen:
    """Decayed counts, each (users, slots)."""

    shown: np.ndarray
    clicked: np.ndarray


def optimistic_rates(users: Seen, everybody: Seen) -> np.ndarray:
    """Click rates, shrunk toward those of `everybody` (one row), and raised by more where less was shown."""
    overall = (everybody.clicked.sum() + 1) / (everybody.shown.sum() + 1)
    population = (everybody.clicked + _PRIOR_CLICKS) / (everybody.shown + _PRIOR_CLICKS / overall)
    clicks, shown = users.clicked + _PRIOR_CLICKS, users.shown + _PRIOR_CLICKS / population
    return (clicks + _OPTIMISM * np.sqrt(clicks)) / shown


def worth_of_a_click(clicked: np.ndarray, worth: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """(users, slots), from their clicks and what those were worth, shrunk toward a slot's `usual` worth."""
    return (worth + _PRIOR_CLICKS * usual) / (clicked + _PRIOR_CLICKS)


def starved_slots(users: Seen, everybody: Seen, rules: Rules) -> np.ndarray:
    """(users, slots) true for the few slots that a user has seen least of, if that is next to nothing."""
    # A slot that cannot be shown would stay the most starved for ever, and keep the others waiting.
    needs_a_chance = (np.array(rules.floors) == 0) & (np.array(rules.caps) > 0) & (everybody.shown > 0)
    in_all = users.shown.sum(axis=1, keepdims=True)
    part = np.divide(users.shown, in_all, out=np.ones(users.shown.shape), where=needs_a_chance & (in_all > 0))
    rank = part.argsort(axis=1, kind="stable").argsort(axis=1)
    lifts = min(max(rules.page_size // _PLACES_FOR_EACH_LIFT, 1), rules.page_size - sum(rules.floors))
    return (part < _STARVED) & (rank < lifts)


def shares_by_rate(rates: np.ndarray, starved: np.ndarray, rules: Rules) -> np.ndarray:
    """Shares in proportion to a power of the rates, within the floors and caps. A starved slot's floor is one place.

    Rounding would obey the rules too, but evenly: it would undo a lift, and give a capped slot's excess to dead ones.
    """
    least, most = np.maximum(rules.floors, starved) / rules.page_size, np.array(rules.caps) / rules.page_size
    weights = np.maximum(rates / rates.max(axis=1, keepdims=True), _LEAST_RATIO) ** POWER
    log_scale = np.zeros((len(rates), 1))
    for step in _BISECTION_STEPS:
        shares = np.clip(weights * np.exp(log_scale), least, most)
        log_scale += np.where(shares.sum(axis=1, keepdims=True) < 1, step, -step)
    return shares / shares.sum(axis=1, keepdims=True)
