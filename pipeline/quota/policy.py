"""From token probabilities to shares and counts. Nothing else folds tokens into slots."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from pipeline.quota import vectorised
from pipeline.quota.rounding import Rules
from pipeline.quota.settings import Modality, slots_of


@dataclass(frozen=True)
class Policy:
    tokens: list[str]  # of the probabilities
    modalities: dict[str, Modality]
    rules: Rules

    @property
    def slots(self) -> list[str]:
        return slots_of(self.modalities)

    @property
    def folding(self) -> dict[str, dict[str, float]]:
        """The weight of each token of each slot."""
        known = {token: self.modalities[token] for token in self.tokens if token in self.modalities}
        return {
            slot: {token: known[token].weight for token in known if known[token].slot == slot} for slot in self.slots
        }

    @property
    def facts(self) -> dict[str, Any]:
        """Everything that decides the result."""
        return {"slots": self.slots, "folding": self.folding, "rules": asdict(self.rules)}

    def has_slot(self, probabilities: np.ndarray) -> np.ndarray:
        return self._weighted(probabilities).sum(axis=1) > 0

    def fold(self, probabilities: np.ndarray) -> np.ndarray:
        """(users, tokens) to (users, slots) shares. A user with nothing in any slot gets equal shares."""
        folded = self._weighted(probabilities)
        folded[~folded.any(axis=1)] = 1
        return folded / folded.sum(axis=1, keepdims=True)

    def round(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shares in ten-thousandths, and counts for a page of the rules' size."""
        whole = vectorised.quantise(shares)
        return whole, vectorised.round_counts(whole, self.rules.page_size, self.rules.floors, self.rules.caps)

    def apply(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fold and round. Probabilities that are not numbers give shares of zero, which the round's checks refuse."""
        sound = (np.isfinite(probabilities) & (probabilities >= 0)).all(axis=1, keepdims=True)
        shares, counts = self.round(self.fold(np.where(sound, probabilities, 0)))
        return shares * sound, counts

    def _weighted(self, probabilities: np.ndarray) -> np.ndarray:
        weights = [[slot.get(token, 0) for token in self.tokens] for slot in self.folding.values()]
        # Not a BLAS product, whose rounding can depend on the number of rows.
        return np.einsum("ut,st->us", probabilities.astype(np.float64), np.array(weights, np.float64))
