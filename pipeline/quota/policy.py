"""From token probabilities to shares and counts. Nothing else folds tokens into slots."""

from dataclasses import dataclass

import numpy as np

from pipeline.quota import vectorised
from pipeline.quota.rounding import Rules
from pipeline.quota.settings import Modality, slots_of


def folding(tokens: list[str], modalities: dict[str, Modality]) -> np.ndarray:
    """(tokens, slots): what each token adds to each slot."""
    slots = slots_of(modalities)
    weights = np.zeros((len(tokens), len(slots)))
    for row, token in enumerate(tokens):
        if (modality := modalities.get(token)) and modality.slot:
            weights[row, slots.index(modality.slot)] = modality.weight
    return weights


def fold(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(users, tokens) to (users, slots) shares. A user with nothing in any slot gets equal shares."""
    # Not a BLAS product, whose rounding can depend on the number of rows.
    folded = np.einsum("ut,ts->us", probabilities.astype(np.float64), weights)
    folded[~folded.any(axis=1)] = 1
    return folded / folded.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Policy:
    folding: np.ndarray
    rules: Rules

    def apply(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(users, slots) shares in ten-thousandths, and counts for a page of the rules' size."""
        shares = vectorised.quantise(fold(probabilities, self.folding))
        return shares, vectorised.round_counts(shares, self.rules.page_size, self.rules.floors, self.rules.caps)
