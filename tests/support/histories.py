import numpy as np
import torch

from pipeline.models.histories import Histories, offsets_of
from pipeline.models.hstu import Clicks


def random_histories(lengths, tokens=8, seed=0):
    rng, offsets = np.random.default_rng(seed), offsets_of(np.array(lengths))
    gaps = (rng.lognormal(10, 4, offsets[-1]).clip(max=1e9) * (rng.random(offsets[-1]) < 0.8)).astype(np.int64)
    duration = np.where(rng.random(offsets[-1]) < 0.1, np.nan, rng.lognormal(3, 2, offsets[-1])).astype(np.float32)
    return Histories(offsets, rng.integers(tokens, size=offsets[-1]), 1_772_000_000_000 + gaps.cumsum(), duration)


def pick(histories, users):
    users = np.array(users)
    return histories.spans(histories.offsets[users], histories.offsets[users + 1])


@torch.no_grad()
def states_of(model, histories, user):
    """(length, width) by the reference forward pass, with the user alone in the batch."""
    clicks = np.arange(histories.offsets[user], histories.offsets[user + 1])[None]
    return model(Clicks.gather(histories, clicks))[0]
