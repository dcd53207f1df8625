"""Fits multipliers for the values of contexts: clicks observed over clicks predicted, shrunk toward 1."""

from dataclasses import dataclass

import numpy as np

_SWEEPS = 12


@dataclass(frozen=True)
class Term:
    """A context as a fit sees it."""

    codes: np.ndarray  # each row's value, or -1 for one that counts as 1
    values: int
    prior: float  # clicks that are added to both the observed and the predicted

    def of_rows(self, rows: np.ndarray) -> "Term":
        return Term(self.codes[rows], self.values, self.prior)


def fit_multipliers(shares: np.ndarray, slot: np.ndarray, clicks: np.ndarray, terms: list[Term]) -> list[np.ndarray]:
    """(values + 1, slots) for each term, of which the last row is ones. The terms take turns until they agree."""
    slots = shares.shape[1]
    fitted = [np.ones((term.values + 1, slots)) for term in terms]
    cells = [term.codes[:, None] % (term.values + 1) * slots + np.arange(slots) for term in terms]
    for _ in range(_SWEEPS):
        for term, multipliers, cell in zip(terms, fitted, cells, strict=True):
            observed = np.bincount(cell[:, 0] + slot, clicks, multipliers.size).reshape(multipliers.shape)
            predicted = np.bincount(cell.ravel(), (clicks[:, None] * shares).ravel(), multipliers.size)
            step = (observed + term.prior) / (predicted.reshape(multipliers.shape) + term.prior * multipliers)
            step[-1] = 1
            multipliers *= step
            shares = multiplied(shares, step, term)
    return fitted


def multiplied(shares: np.ndarray, multipliers: np.ndarray, term: Term) -> np.ndarray:
    shares = shares * multipliers[term.codes]
    return shares / (shares @ np.ones(shares.shape[1]))[:, None]
