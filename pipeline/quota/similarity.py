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


def loss_of_clicks(predicted: np.ndarray, slot: np.ndarray) -> np.ndarray:
    """The log loss of a click on each row's slot."""
    return -np.log(np.maximum(predicted[np.arange(len(slot)), slot], 1 / WHOLE))


def mean_and_error(values: np.ndarray, user: np.ndarray, weights: np.ndarray | float = 1) -> tuple[float, float]:
    """The standard error takes each user's values together. Users are numbered from 0."""
    weights = np.broadcast_to(weights, values.shape)
    mean = np.average(values, weights=weights)
    return float(mean), float(np.linalg.norm(np.bincount(user, weights * (values - mean))) / weights.sum())
