"""From the moves' effects to the weights that are worth trying."""

import numpy as np
from scipy import stats

from pipeline.probes.effects import Effect, Move
from pipeline.quota.rates import POWER
from pipeline.quota.settings import QuotaSettings

_SIGNIFICANCE = 0.01
_MOST_FACTOR = 1.2  # a probe says nothing of pages that are much further away
_PART_OF_THE_WAY = 0.5  # the model learns from the clicks that the weights bring, and so carries them further


def propose_weights(
    effects: dict[Move, Effect], places: dict[str, float], quota: QuotaSettings
) -> tuple[dict[str, float], str]:
    """The whole of `quota.weights`, or none, and the reason.

    A move's lift is fitted as the value of the slot that gains, less that of the one that loses, less what any move
    away from a user's own page costs. Weights follow the values, and that cost says how far.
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
    explained = np.square(design @ fitted - alike / errors).sum()
    if (p_value := stats.chi2.sf(explained, rank - 1)) >= _SIGNIFICANCE:
        return {}, f"no slot's place is clearly worth more than another's (p = {p_value:.2g})"
    values = fitted[:-1] * (1 - (rank - 1) / explained)  # less what luck would explain
    logs = _log_weights(values, fitted[-1], np.array(list(places.values())))
    factors = dict(zip(slots, np.exp(logs / (POWER if quota.policy == "rates" else 1)).tolist(), strict=True))
    weights = {slot: round(quota.weights.get(slot, 1) * factor, 3) for slot, factor in factors.items()}
    return quota.weights | weights, f"the slots' places differ in worth (p = {p_value:.2g})"


def _log_weights(values: np.ndarray, cost: float, places: np.ndarray) -> np.ndarray:
    lead = values - np.average(values, weights=places)
    shift = places * lead  # of the mean page, if the leads were the log weights
    longest = np.log(_MOST_FACTOR) / np.abs(lead).max()
    best = shift @ lead / (cost * shift @ shift) if cost > 0 else np.inf
    return lead * min(_PART_OF_THE_WAY * best, longest)
