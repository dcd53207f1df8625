"""What the policy knows of a user at a cutoff."""

from datetime import datetime

import numpy as np

from pipeline.cutoff import epoch_ms
from pipeline.models.histories import Histories

_WINDOW_HOURS = (1, 6, 24, 7 * 24, 365 * 24)
SLOT_FEATURES = 1 + len(_WINDOW_HOURS)  # a state starts with these for each slot, the share first
OTHER_FEATURES = 5
ACTIVENESS = -OTHER_FEATURES

_FIRST_ACTIVENESS, _DECAY_PER_MS, _GAIN = 0.5, 1.2e-8, 0.32
_RETURN_GAP_MS = 30 * 60_000  # a click after this long a silence is a return


def states(clicks: Histories, shares: np.ndarray, now: datetime) -> np.ndarray:
    """(users, features). The tokens of `clicks` are slots, or -1. `now` is in the local zone."""
    users, slots = shares.shape
    windows = len(_WINDOW_HOURS)
    window = np.searchsorted(np.array(_WINDOW_HOURS) * 3_600_000, epoch_ms(now) - clicks.time)
    is_counted = (clicks.token >= 0) & (window < windows)
    cell = ((clicks.user * slots + clicks.token) * windows + window)[is_counted]
    counts = np.bincount(cell, minlength=users * slots * windows).reshape(users, slots, windows).cumsum(axis=2)
    by_slot = np.dstack([shares, np.log1p(counts) / 2]).reshape(users, slots * SLOT_FEATURES)
    turns = 2 * np.pi * np.array([now.weekday() / 7, now.hour / 24])
    calendar = np.tile(np.concatenate([np.sin(turns), np.cos(turns)]) / 2, (users, 1))
    return np.column_stack([by_slot, activeness(clicks, epoch_ms(now)), calendar]).astype(np.float32)


def shares_in(states: np.ndarray) -> np.ndarray:
    return states[:, :-OTHER_FEATURES:SLOT_FEATURES]


def activeness(clicks: Histories, now: int) -> np.ndarray:
    """Each user's activeness. It starts at their first click, decays, gains on each return, and is capped at 1."""
    starts_visit = np.diff(clicks.time, prepend=0) >= _RETURN_GAP_MS
    starts_visit[clicks.starts[clicks.lengths > 0]] = True
    visits = clicks.where(starts_visit)
    level = np.zeros(len(clicks))
    since = np.full(len(clicks), now)
    for visit in range(visits.lengths.max(initial=0)):
        users = np.flatnonzero(visits.lengths > visit)
        at = visits.time[visits.starts[users] + visit]
        if visit == 0:
            level[users] = _FIRST_ACTIVENESS
        else:
            decayed = level[users] * np.exp(_DECAY_PER_MS * (since[users] - at))
            level[users] = np.minimum(decayed + _GAIN, 1)
        since[users] = at
    return level * np.exp(_DECAY_PER_MS * (since - now))
