"""A probe moves one place of a user's page from one slot to another, for a day."""

from itertools import permutations

import numpy as np

from feedquota_client.rounding import WHOLE, Rules
from pipeline.quota import vectorised

# In a version's column `probe`, which otherwise has the number of the user's move.
NOT_DRAWN, NOT_ALLOWED = -1, -2

_SAME_PLACES = 0.01  # shares are too coarse to give a page of some sizes exactly


def moves_among(slots: int) -> np.ndarray:
    """(moves, 2): the slot that loses a place and the one that gains it."""
    return np.array(list(permutations(range(slots), 2)), int).reshape(-1, 2)


def allowed_moves(shares: np.ndarray, rules: Rules, rounding: str) -> np.ndarray:
    """(users, moves) true where the user's mean page has a whole place to give above a floor, and room under a cap."""
    page = vectorised.mean_counts(shares, rules, rounding)
    loses, gains = moves_among(shares.shape[1]).T
    is_sound = shares.sum(axis=1, keepdims=True) == WHOLE
    return (page - 1 >= rules.floors)[:, loses] & (page + 1 <= rules.caps)[:, gains] & is_sound


def probed(shares: np.ndarray, drawn: np.ndarray, rules: Rules, rounding: str) -> tuple[np.ndarray, np.ndarray]:
    """The ten-thousandths after the moves that were drawn, and each user's value for the column `probe`."""
    shares, probe, users = shares.copy(), drawn.copy(), np.flatnonzero(drawn != NOT_DRAWN)
    can_move = allowed_moves(shares[users], rules, rounding)[np.arange(len(users)), drawn[users]]
    probe[users[~can_move]] = NOT_ALLOWED
    users, slots = users[can_move], np.eye(shares.shape[1])
    loses, gains = moves_among(len(slots))[drawn[users]].T
    step = slots[gains] - slots[loses]
    wanted = vectorised.mean_counts(shares[users], rules, rounding) + step
    shifted = vectorised.quantise(np.maximum(shares[users] + step * WHOLE / rules.page_size, 0))
    # A share that lies beyond its floor or cap would absorb some of the shift.
    arrives = np.abs(vectorised.mean_counts(shifted, rules, rounding) - wanted).max(axis=1) < _SAME_PLACES
    shares[users] = np.where(arrives[:, None], shifted, vectorised.quantise(wanted))
    return shares, probe
