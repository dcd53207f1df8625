"""From the moves' effects to the weights that are worth trying."""

import numpy as np
from scipy import stats

from pipeline.probes.effects import Effect, Move
from pipeline.quota.rates import POWER
from pipeline.quota.settings import QuotaSettings

_SIGNIFICANCE = 0.01
_MOST_PLACES = 0.5  # that the mean page is asked to move. A probe says nothing of what lies beyond one
_MOST_FACTOR = 1.25


def propose_weights(
    effects: dict[Move, Effect], places: dict[str, float], quota: QuotaSettings
) -> tuple[dict[str, float], str]:
    """The whole of `quota.weights`, or none, and the reason.

    A move's lift is fitted as the value of the slot that gains, less that of the one that loses, less what any move
    away from a user's own page costs. That is a parabola, whose top is the page to aim at.
    """
    slots = list(places)
    known = {move: effect for move, effect in effects.items() if effect.doubt is None and set(move) <= set(slots)}
    lifts, errors = (np.array([getattr(effect, name) for effect in known.values()]) for name in ("lift", "error"))
    steps = np.array([[(slot == gains) - (slot == loses) for slot in slots] for loses, gains in known])
    design = np.column_stack([steps, -np.ones(len(known))]) / errors[:, None]
    if not known or np.linalg.matrix_rank(design) <= max(np.linalg.matrix_rank(steps), 1):
        return {}, "too few moves have been measured"
    fitted, _, rank, _ = np.linalg.lstsq(design, lifts / errors, rcond=None)
    alike = np.average(lifts, weights=errors**-2.0)
    p_value = stats.chi2.sf(np.square(design @ fitted - alike / errors).sum(), rank - 1)
    if p_value >= _SIGNIFICANCE:
        return {}, f"no slot's place is clearly worth more than another's (p = {p_value:.2g})"
    *values, cost = fitted
    shift = np.array(values) / max(cost, np.abs(values).max() / _MOST_PLACES)
    factors = np.clip(1 + shift / np.maximum(list(places.values()), 1e-9), 1 / _MOST_FACTOR, _MOST_FACTOR)
    factors **= 1 / POWER if quota.policy == "rates" else 1
    weights = {
        slot: round(quota.weights.get(slot, 1) * factor, 3)
        for slot, factor in zip(slots, factors.tolist(), strict=True)
    }
    return quota.weights | weights, f"the slots' places differ in worth (p = {p_value:.2g})"
