"""From token probabilities to shares and counts. Nothing else folds tokens into slots."""

from dataclasses import asdict, dataclass
from typing import Any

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
    tokens: list[str]  # of the probabilities
    modalities: dict[str, Modality]
    rules: Rules

    @property
    def facts(self) -> dict[str, Any]:
        """Everything that decides the result."""
        slots, weights = slots_of(self.modalities), folding(self.tokens, self.modalities).T.tolist()
        by_slot = [{token: weight for token, weight in zip(self.tokens, row, strict=True) if weight} for row in weights]
        return {"slots": slots, "folding": dict(zip(slots, by_slot, strict=True)), "rules": asdict(self.rules)}

    def apply(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(users, slots) shares in ten-thousandths, and counts for a page of the rules' size.

        Probabilities that are not numbers give shares of zero, which the round's checks refuse.
        """
        sound = (np.isfinite(probabilities) & (probabilities >= 0)).all(axis=1, keepdims=True)
        folded = fold(np.where(sound, probabilities, 0), folding(self.tokens, self.modalities))
        shares = vectorised.quantise(folded) * sound
        return shares, vectorised.round_counts(shares, self.rules.page_size, self.rules.floors, self.rules.caps)
