"""Trains the HSTU encoder and its two heads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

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


def train_encoder(
    data: TrainingData, start: CountsPredictor, model: ModelSettings, settings: TrainingSettings, saving: Checkpointing
) -> tuple[Hstu, Curve]:
    """Train an HSTU whose day-ahead head corrects `start`. The head that model.horizon names decides when to stop."""
    device = best_device()
    torch.manual_seed(settings.seed)
    hstu = Hstu(HstuConfig(tokens=len(data.tokens), **PRESETS[model.preset])).to(device)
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

    return hstu, fit(hstu, training_batches, validation_loss, checkpointing=saving, **settings.for_fit)
