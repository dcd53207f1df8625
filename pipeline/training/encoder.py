"""Trains the HSTU encoder and its two heads."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.config.model import ModelSettings
from pipeline.config.training import TrainingSettings
from pipeline.models.counts import CountsPredictor
from pipeline.models.devices import best_device
from pipeline.models.histories import Histories
from pipeline.models.hstu import Batch, Hstu
from pipeline.models.presets import PRESETS, HstuConfig
from pipeline.reporting.progress import progress_bar
from pipeline.training.data import TrainingData
from pipeline.training.processes import process_rank, summed_over_processes
from pipeline.training.trainer import Checkpointing, Curve, fit
from pipeline.training.windows import batches

# Adam moves a weight by about the learning rate in a step. An attention bias acts alone, and must move by whole units
# to single out a gap in time: at the common rate that takes longer than training lasts.
_RATE_FACTORS = {"time_bias": 30.0, "position_bias": 30.0, "day_hidden": 4.0, "day_out": 4.0}
_OTHER_HEAD_WEIGHT = 0.3  # in the loss, beside 1 for the head that will serve


class _Learner(Hstu):
    """An HSTU that is trained for the head named `horizon`."""

    def __init__(self, config: HstuConfig, horizon: str) -> None:
        super().__init__(config)
        self.horizon = horizon
        # The head gets the state at length 1, so that the summary beside it would drown it out.
        self.day_hidden.weight.data[:, : config.width] *= math.sqrt(config.width)

    def loss(self, batch: Batch) -> Tensor:
        means = {head: losses.sum() / max(len(losses), 1) for head, losses in self.losses(batch).items()}
        serving = means.pop(self.horizon)
        return serving + _OTHER_HEAD_WEIGHT * sum(means.values())


def train_encoder(
    data: TrainingData, start: CountsPredictor, model: ModelSettings, settings: TrainingSettings, saving: Checkpointing
) -> tuple[Hstu, Curve]:
    """Train an HSTU whose day-ahead head corrects `start`. The head that model.horizon names decides when to stop."""
    device = best_device()
    torch.manual_seed(settings.seed)
    hstu = _Learner(HstuConfig(tokens=len(data.tokens), **PRESETS[model.preset]), model.horizon).to(device)
    clicks = sum(len(data.training_part(users).time) for users in data.own_users())

    def batches_of(users: Histories, **options: Any) -> Iterator[Batch]:
        in_memory = batches(data.cases(users), start, settings.batch_clicks, **options)
        return (batch.to(device) for batch in in_memory)

    def training_batches(epoch: int) -> Iterator[Batch]:
        rng = np.random.default_rng([settings.seed, epoch, process_rank()])
        with progress_bar(f"Epoch {epoch}", clicks, hidden=process_rank() > 0) as advance:
            for users in data.own_users(rng):
                for batch in batches_of(data.training_part(users), rng=rng):
                    yield batch
                    advance(batch.size)
            advance(clicks)  # a user's only click is in no batch

    def validation_loss(module: Hstu) -> float:
        totals = torch.zeros(2, device=device)
        for users in data.own_users():
            for batch in batches_of(users, since=data.period.validation_start):
                losses = module.losses(batch)[model.horizon]
                totals += torch.stack([losses.sum(), losses.new_tensor(len(losses))])
        total, count = summed_over_processes(totals).tolist()
        return total / count

    curve = fit(
        hstu, training_batches, validation_loss, rate_factors=_RATE_FACTORS, checkpointing=saving, **settings.for_fit
    )
    return hstu, curve
