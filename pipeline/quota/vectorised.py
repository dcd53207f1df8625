"""feedquota_client.rounding for many users at once. A property test holds the two equal."""

from collections.abc import Sequence

import numpy as np

from feedquota_client.rounding import WHOLE, Rules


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


def project(shares: np.ndarray, count: int, least: Sequence[int], most: Sequence[int]) -> np.ndarray:
    """(users, slots) ten-thousandths to the mean counts of sampled rounding, in ten-thousandths of a place."""
    amounts = shares.astype(np.int64) * count
    is_bound = ((amounts < least) | (amounts > most)).any(axis=1)
    wanted = amounts[is_bound].T.copy()  # (slots, users), over which sums are several times as fast
    total = count * WHOLE
    low, high = np.array(least)[:, None], np.array(most)[:, None]

    def shifted(by: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(wanted + by, low), high)

    shift = np.full(wanted.shape[1], -total)  # raised bit by bit to the largest that does not overfill the page
    for bit in reversed(range((2 * total).bit_length())):
        shift += (shifted(shift + 2**bit).sum(axis=0) <= total) * 2**bit
    fitting = shifted(shift)
    can_grow = shifted(shift + 1) > fitting
    grows = can_grow & (can_grow.cumsum(axis=0) <= total - fitting.sum(axis=0))
    amounts[is_bound] = (fitting + grows).T
    return amounts


def sample_counts(amounts: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """(users, slots) projected amounts to counts, with a draw for each user."""
    return np.diff((amounts.cumsum(axis=1) + draws[:, None]) // WHOLE, axis=1, prepend=0)


def mean_counts(shares: np.ndarray, rules: Rules, rounding: str) -> np.ndarray:
    """(users, slots) ten-thousandths to each slot's places on a page of the rules' size, as the mean over all draws."""
    size = rules.page_size
    if rounding == "sampled":
        return project(shares, size, *rules.mean_bounds(size)) / WHOLE
    return round_counts(shares, size, rules.floors, rules.caps)
