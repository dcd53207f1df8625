"""Sums what probed users did, and what the unprobed users did for whom the same move was allowed."""

import numpy as np

from feedquota_client.rounding import Rules
from pipeline.quota.probes import NOT_DRAWN, allowed_moves, moves_among
from pipeline.workdir.probe_days import FIGURES, MoveSums

USUAL_DAYS = 14


def sum_by_move(shares: np.ndarray, probe: np.ndarray, did: np.ndarray, rules: Rules, rounding: str) -> np.ndarray:
    """(moves, 2, figures, figures) for the probed and the unprobed. `did` has each user's FIGURES but the first."""
    figures = np.column_stack([np.ones(len(did)), did])
    products = (figures[:, :, None] * figures[:, None, :]).reshape(len(did), -1)
    # Those who were drawn for a move that their page did not allow are left out, or the unprobed would be unlike.
    unprobed = probe == NOT_DRAWN
    allowed = allowed_moves(shares[unprobed], rules, rounding)
    sums = np.zeros((allowed.shape[1], 2, products.shape[1]))
    np.add.at(sums[:, 0], probe[probe >= 0], products[probe >= 0])
    sums[:, 1] = allowed.T @ products[unprobed]
    return sums.reshape(-1, 2, len(FIGURES), len(FIGURES))


def named(sums: np.ndarray, aim: str, slots: list[str]) -> list[MoveSums]:
    return [
        MoveSums(aim=aim, loses=slots[loses], gains=slots[gains], probed=probed.tolist(), unprobed=unprobed.tolist())
        for (loses, gains), (probed, unprobed) in zip(moves_among(len(slots)), sums, strict=True)
        if probed.any()
    ]
