"""Counts what a version's files really serve."""

from functools import partial

import numpy as np

from feedquota_client.rounding import quantise
from pipeline.columns import to_matrix
from pipeline.quota import vectorised
from pipeline.workdir.data_files import DataFiles, in_threads
from pipeline.workdir.manifests import Quotas


def tallied(data: DataFiles, quotas: Quotas) -> Quotas:
    """With each arm's users, and the part of their pages that each slot gets."""
    users, places = np.zeros(len(quotas.arms), int), np.zeros((len(quotas.arms), len(quotas.slots)))
    for users_in_file, places_in_file in in_threads(partial(_tally_file, data, quotas), data.names(quotas)):
        users += users_in_file
        places += places_in_file
    arms = [
        arm.changed(users=int(own_users), served=quantise(own_places.tolist()) if own_places.any() else [])
        for arm, own_users, own_places in zip(quotas.arms, users, places, strict=True)
    ]
    return quotas.changed(arms=arms)


def _tally_file(data: DataFiles, quotas: Quotas, name: str) -> tuple[np.ndarray, np.ndarray]:
    rows, slots = data.read(quotas, name, ["arm", "shares", "counts"]), len(quotas.slots)
    arm_of_row, places = rows["arm"].to_numpy(), np.zeros((len(quotas.arms), slots))
    for number, arm in enumerate(quotas.arms):
        own = rows.filter(arm_of_row == number)
        if not (arm.fallback and len(own)):
            continue
        if arm.rounding == "sampled":  # the stored counts serve only requests without an id
            shares = to_matrix(own["shares"], slots).astype(np.int64)
            places[number] = vectorised.project(shares, arm.page_size, arm.floors, arm.caps).sum(axis=0)
        else:
            places[number] = to_matrix(own["counts"], slots).sum(axis=0)
    return np.bincount(arm_of_row, minlength=len(quotas.arms)), places
