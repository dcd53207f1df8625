"""quota/rounding.py for many users at once. A property test holds the two equal."""

from collections.abc import Sequence

import numpy as np

from feedquota_client.rounding import WHOLE


def quantise(weights: np.ndarray) -> np.ndarray:
    """(users, slots) weights to ten-thousandths."""
    exact = weights / weights.cumsum(axis=1)[:, -1:] * WHOLE
    shares = exact.astype(np.int64)
    rank = np.argsort(shares - exact, axis=1, kind="stable").argsort(axis=1)
    return shares + (rank < WHOLE - shares.sum(axis=1, keepdims=True))


def round_counts(shares: np.ndarray, count: int, floors: Sequence[int], caps: Sequence[int]) -> np.ndarray:
    """(users, slots) ten-thousandths to counts."""
    wanted = shares.astype(np.int64) * count
    counts = np.clip(wanted // WHOLE, floors, caps)
    never = np.iinfo(np.int64).max
    short = np.arange(len(counts))
    while len(short := short[counts[short].sum(axis=1) < count]):
        owed = np.where(counts[short] < caps, wanted[short] - counts[short] * WHOLE, -never)
        counts[short, owed.argmax(axis=1)] += 1
    over = np.arange(len(counts))
    while len(over := over[counts[over].sum(axis=1) > count]):
        owed = np.where(counts[over] > floors, wanted[over] - counts[over] * WHOLE, never)
        counts[over, -1 - owed[:, ::-1].argmin(axis=1)] -= 1
    return counts


def project(shares: np.ndarray, count: int, floors: Sequence[int], caps: Sequence[int]) -> np.ndarray:
    """(users, slots) ten-thousandths to the mean counts of sampled rounding, to within a ten-thousandth."""
    wanted = shares * (count / WHOLE)
    bound = ((wanted < floors) | (wanted > caps)).any(axis=1)
    free, shift = wanted[bound], np.zeros((bound.sum(), 1))
    for step in count / 2.0 ** np.arange(1, 17 + count.bit_length()):
        shift += np.where(np.clip(free + shift, floors, caps).sum(axis=1, keepdims=True) < count, step, -step)
    wanted[bound] = np.clip(free + shift, floors, caps)
    return wanted
