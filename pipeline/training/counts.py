"""Trains the counts head."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.models.counts import CountsHead, CountsPredictor
from pipeline.models.days import Cases
from pipeline.models.summary import Summary
from pipeline.training.data import TrainingData, first_chunks
from pipeline.training.trainer import fit
from pipeline.training.validation import Validation

_MOST_CASES = 400_000  # plenty for a few thousand weights
_BATCH_CASES = 512
_FEWEST_STEPS = 50  # of an epoch, or a small log would end before the learning rate has warmed up
# An epoch takes a moment, so the limits in [training], which are the encoder's, do not apply.
_FOR_FIT: dict[str, Any] = {"max_epochs": 40, "patience": 4, "learning_rate": 3e-3}


def train_counts_head(data: TrainingData, start: CountsPredictor, validation: Validation, seed: int) -> CountsHead:
    """Train a head that corrects `start`. That is done on the CPU, where it also serves."""
    torch.manual_seed(seed)
    head = CountsHead(len(data.tokens))
    if not (training := _examples(start, first_chunks(data.training_cases(), _MOST_CASES))):
        return head.eval()
    summary, shares = training
    held_out = _examples(start, validation.chunks)

    def batches(epoch: int) -> Iterator[tuple[Summary, Tensor]]:
        rng = np.random.default_rng([seed, epoch])
        order = np.resize(rng.permutation(len(shares)), max(len(shares), _FEWEST_STEPS * _BATCH_CASES))
        for rows in torch.from_numpy(order).split(_BATCH_CASES):
            yield Summary(summary.log_shares[rows], summary.views[rows]), shares[rows]

    fit(head, batches, lambda module: module.loss(held_out).item(), seed=seed, alone=True, **_FOR_FIT)
    return head.eval()


def _examples(start: CountsPredictor, chunks: Iterable[Cases]) -> tuple[Summary, Tensor] | None:
    """The cases' summaries and true shares, or None without cases."""
    parts = [(*start.summarise(cases.histories), torch.from_numpy(cases.shares).float()) for cases in chunks]
    if not parts:
        return None
    log_shares, views, shares = map(torch.cat, zip(*parts, strict=True))
    return Summary(log_shares, views), shares
