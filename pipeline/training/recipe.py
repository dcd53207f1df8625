"""From history files to an HSTU bundle."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import torch

from pipeline.errors import InputError
from pipeline.models.bundle import Bundle
from pipeline.models.hstu import NO_TARGET, Batch, Hstu
from pipeline.models.presets import PRESETS, HstuConfig
from pipeline.reporting.progress import progress_bar
from pipeline.training.data import HistoryFiles, Period
from pipeline.training.settings import TrainingSettings
from pipeline.training.trainer import fit
from pipeline.training.windows import batches


def train_hstu(files: HistoryFiles, period: Period, preset: str, settings: TrainingSettings) -> Bundle:
    torch.manual_seed(settings.seed)
    model = Hstu(HstuConfig(tokens=len(files.tokens), **PRESETS[preset]))
    length, split = model.config.max_length, period.validation_start
    targets = sum(np.maximum(users.where(users.time < split).lengths - 1, 0).sum() for users in files.read())
    if not targets:
        raise InputError(f"No user has two clicks before {period.validation}, so there is nothing to learn from.")

    def training_batches(epoch: int) -> Iterator[Batch]:
        rng = np.random.default_rng([settings.seed, epoch])
        with progress_bar(f"Epoch {epoch}", targets) as advance:
            for users in files.read(rng):
                for batch in batches(users.where(users.time < split), length, settings.batch_clicks, rng=rng):
                    yield batch
                    advance(int((batch.next_token != NO_TARGET).sum()))

    def validation_loss(module: Hstu) -> float:
        total = count = 0.0
        for users in files.read():
            for batch in batches(users, length, settings.batch_clicks, since=split):
                asked = int((batch.next_token != NO_TARGET).sum())
                total, count = total + asked * module.loss(batch).item(), count + asked
        return total / count

    limits = settings.model_dump(include={"max_epochs", "patience", "learning_rate"})
    curve = fit(model, training_batches, validation_loss, **limits)
    facts = {
        "kind": "hstu",
        "preset": preset,
        "config": asdict(model.config),
        "tokens": files.tokens,
        "timezone": period.cutoff.zone.key,
        "trained_from": str(period.first),
        "trained_through": str(period.cutoff.day),
        "metrics": {"validation_loss": min(epoch["validation"] for epoch in curve), "curve": curve},
    }
    return Bundle(facts, {name: weight.numpy() for name, weight in model.state_dict().items()})
