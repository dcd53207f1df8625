"""How much variety pages have lost. A page sharpens as its user's history grows, so like is compared with like."""

import numpy as np

from pipeline.workdir.scorecards import Card

_DAYS = 28
_ENOUGH_CASES = 100  # that two days have in common. On a small feed, half of the day's are enough


def narrowing(history: list[Card]) -> float:
    """The largest part of their effective slots that the last day's pages have lost against a recent day's."""
    card = history[-1]
    return max(_loss(earlier, card) for earlier in history if (card.day - earlier.day).days <= _DAYS)


def _loss(earlier: Card, card: Card) -> float:
    if not (earlier.cohorts and card.cohorts):
        return 1 - (card.effective_slots or 1) / (earlier.effective_slots or 1)
    pairs = [(earlier.cohorts[number], now) for number, now in card.cohorts.items() if number in earlier.cohorts]
    in_common = np.array([min(then.cases, now.cases) for then, now in pairs])
    if in_common.sum() < min(_ENOUGH_CASES, card.cases / 2):
        return 0
    before, after = in_common @ np.array([(then.effective_slots, now.effective_slots) for then, now in pairs])
    return float(1 - after / before)
