"""From token probabilities to shares and counts. Nothing else folds tokens into slots, or multiplies either.

The multipliers come in one order: the trend, the objective and the weights by token, and then the targets by slot.
Readers add the context.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from feedquota_client.rounding import Rules
from pipeline.quota import vectorised
from pipeline.quota.durations import Durations
from pipeline.quota.objective import worth_by_token
from pipeline.quota.settings import Modality, QuotaSettings, slots_of

Factors = dict[str, float]


@dataclass(frozen=True)
class Policy:
    """As it is first made, it has no multipliers, and so also folds counts of clicks."""

    tokens: list[str]  # of the probabilities
    modalities: dict[str, Modality]
    settings: QuotaSettings
    multipliers: Factors = field(default_factory=dict)  # by slot, once solved for the traffic targets
    by_token: dict[str, Factors] = field(default_factory=dict)  # the multipliers before those, by name and in order

    @classmethod
    def of_slots(cls, slots: list[str], settings: QuotaSettings) -> "Policy":
        """A policy whose tokens are the slots themselves."""
        return cls(slots, {slot: Modality(slot=slot) for slot in slots}, settings)

    def aimed(self, trend: Factors, durations: Durations | None) -> "Policy":
        """With the trend, and the objective and the weights of its settings."""
        steps = {
            "trend": trend,
            "objective": worth_by_token(self.settings.objective, durations),
            "weights": self.settings.token_weights(self.modalities),
        }
        return replace(self, by_token={name: factors for name, factors in steps.items() if factors})

    @cached_property
    def slots(self) -> list[str]:
        return slots_of(self.modalities)

    @cached_property
    def rules(self) -> Rules:
        return self.settings.rules(self.slots)

    @property
    def folding(self) -> dict[str, dict[str, float]]:
        """The weight of each token of each slot."""
        known = [(token, self.modalities[token]) for token in self.tokens if token in self.modalities]
        return {slot: {token: one.weight for token, one in known if one.slot == slot} for slot in self.slots}

    @property
    def weights(self) -> np.ndarray:
        """The folding as a (slots, tokens) matrix."""
        return np.array([[slot.get(token, 0) for token in self.tokens] for slot in self.folding.values()], float)

    @property
    def token_factors(self) -> np.ndarray:
        return np.array([math.prod(step.get(token, 1) for step in self.by_token.values()) for token in self.tokens])

    def over_slots(self) -> "Policy":
        """The same policy for shares that are folded already."""
        return replace(Policy.of_slots(self.slots, self.settings), multipliers=self.multipliers)

    def has_slot(self, probabilities: np.ndarray) -> np.ndarray:
        return self._weighted(probabilities).sum(axis=1) > 0

    def fold(self, probabilities: np.ndarray) -> np.ndarray:
        """(users, tokens) to (users, slots) shares. A user with nothing in any slot gets equal shares."""
        folded = self._weighted(probabilities)
        folded[~folded.any(axis=1)] = 1
        return folded / folded.sum(axis=1, keepdims=True)

    def published(self, shares: np.ndarray) -> np.ndarray:
        """The shares after the targets' multipliers, in ten-thousandths."""
        return vectorised.quantise(shares * [self.multipliers.get(slot, 1) for slot in self.slots])

    def round(self, shares: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shares as published, and the counts for a page of the rules' size. Closest rounding ignores the draws."""
        whole = self.published(shares)
        return whole, self.counts(whole, draws)

    def counts(self, published: np.ndarray, draws: np.ndarray) -> np.ndarray:
        size = self.rules.page_size
        if self.settings.rounding == "closest":
            return vectorised.round_counts(published, size, self.rules.floors, self.rules.caps)
        return vectorised.sample_counts(vectorised.project(published, size, *self.rules.mean_bounds(size)), draws)

    def mean_page(self, shares: np.ndarray) -> np.ndarray:
        """The part of each user's pages that each slot gets, over many days or requests."""
        return vectorised.mean_counts(self.published(shares), self.rules, self.settings.rounding) / self.rules.page_size

    def apply(self, probabilities: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fold and round. Probabilities that are not numbers give shares of zero, which the round's checks refuse."""
        sound = is_sound(probabilities)[:, None]
        shares, counts = self.round(self.fold(np.where(sound, probabilities, 0)), draws)
        return shares * sound, counts

    def _weighted(self, probabilities: np.ndarray) -> np.ndarray:
        weights = self.weights * self.token_factors
        # Not a BLAS product, whose rounding can depend on the number of rows.
        return np.einsum("ut,st->us", probabilities.astype(np.float64), weights)


def is_sound(probabilities: np.ndarray) -> np.ndarray:
    return (np.isfinite(probabilities) & (probabilities >= 0)).all(axis=1)
