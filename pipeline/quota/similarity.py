"""How alike two mixes are."""

import numpy as np

from feedquota_client.rounding import WHOLE

FEWEST_USERS = 10  # with fewer, a standard error says little


def cosine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row, of two (users, slots) matrices."""
    return (first * second).sum(axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


def log_loss(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    """A share of zero counts as the smallest that can be served, or one miss would make the mean infinite."""
    return -(true * np.log(np.maximum(predicted, 1 / WHOLE))).sum(axis=1)


def mean_and_error(values: np.ndarray, user: np.ndarray) -> tuple[float, float]:
    """The standard error takes each user's values together. Users are numbered from 0."""
    mean = values.mean()
    return float(mean), float(np.linalg.norm(np.bincount(user, values - mean)) / len(values))
