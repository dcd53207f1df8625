"""Trains the counts head."""

from collections.abc import Iterable, Iterator
from functools import partial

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
_MOST_EPOCHS = 40
_PATIENCE = 4
_LEARNING_RATE = 3e-3


def train_counts_head(data: TrainingData, start: CountsPredictor, validation: Validation, seed: int) -> CountsHead:
    """On the CPU, where it also serves."""
    torch.manual_seed(seed)
    head = CountsHead(len(data.tokens))
    training = (cases.where(cases.day < data.validation_day) for cases in data.all_cases())
    if not (chunks := list(map(partial(_examples, start), first_chunks(training, _MOST_CASES)))):
        return head.eval()
    (summary, shares), held_out = _joined(chunks), _joined(map(partial(_examples, start), validation.chunks))

    def batches(epoch: int) -> Iterator[tuple[Summary, Tensor]]:
        rng = np.random.default_rng([seed, epoch])
        order = np.resize(rng.permutation(len(shares)), max(len(shares), _FEWEST_STEPS * _BATCH_CASES))
        for rows in torch.from_numpy(order).split(_BATCH_CASES):
            yield Summary(summary.log_shares[rows], summary.views[rows]), shares[rows]

    fit(
        head,
        batches,
        lambda module: module.loss(held_out).item(),
        learning_rate=_LEARNING_RATE,
        seed=seed,
        alone=True,
        max_epochs=_MOST_EPOCHS,
        patience=_PATIENCE,
    )
    return head.eval()


def _examples(start: CountsPredictor, cases: Cases) -> tuple[Tensor, Tensor, Tensor]:
    return *start.summarise(cases.histories), torch.from_numpy(cases.shares).float()


def _joined(chunks: Iterable[tuple[Tensor, Tensor, Tensor]]) -> tuple[Summary, Tensor]:
    log_shares, views, shares = map(torch.cat, zip(*chunks, strict=True))
    return Summary(log_shares, views), shares
