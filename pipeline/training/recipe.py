"""From history files to a bundle."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from pipeline.config.training import TrainingSettings
from pipeline.models.bundle import Bundle
from pipeline.models.days import Cases, day_number
from pipeline.models.devices import best_device
from pipeline.models.histories import Histories
from pipeline.models.hstu import Batch, Hstu
from pipeline.models.presets import PRESETS, SEQUENCE_LENGTH, HstuConfig
from pipeline.models.statistical import Statistical
from pipeline.reporting.progress import progress_bar
from pipeline.training.data import HistoriesInMemory, HistoryFiles, Period
from pipeline.training.trainer import fit, process_count, process_rank, summed_over_processes
from pipeline.training.tuning import tune_statistical
from pipeline.training.windows import batches


@dataclass(frozen=True)
class Recipe:
    files: HistoryFiles | HistoriesInMemory
    period: Period
    settings: TrainingSettings

    def statistical_bundle(self) -> Bundle:
        def all_cases() -> Iterator[Cases]:
            return map(self._cases, self.files.read())

        statistical, loss = tune_statistical(all_cases, len(self.files.tokens), day_number(self.period.validation))
        metrics = {"validation_loss": loss, "statistical_loss": loss}
        facts = self.period.facts("statistical", {}, metrics, tokens=self.files.tokens, statistical=statistical)
        return Bundle(facts, {})

    def hstu_bundle(
        self, preset: str, horizon: str, checkpoint: bytes | None, save_checkpoint: Callable[[bytes], None]
    ) -> Bundle:
        """Both heads are trained. The one that `horizon` names decides when to stop."""
        base = self.statistical_bundle()
        statistical, device = base.statistical, best_device()
        torch.manual_seed(self.settings.seed)
        model = Hstu(HstuConfig(tokens=len(self.files.tokens), **PRESETS[preset])).to(device)
        clicks = sum(len(self._training_part(users).time) for users in self._own_users())

        def training_batches(epoch: int) -> Iterator[Batch]:
            rng = np.random.default_rng([self.settings.seed, epoch, process_rank()])
            with progress_bar(f"Epoch {epoch}", clicks, hidden=process_rank() > 0) as advance:
                for users in self._own_users(rng):
                    for batch in self._batches(self._training_part(users), statistical, rng=rng):
                        yield batch.to(device)
                        advance(batch.size)
                advance(clicks)  # a user's only click is in no batch

        def validation_loss(module: Hstu) -> float:
            totals = torch.zeros(2, device=device)
            for users in self._own_users():
                for batch in self._batches(users, statistical, since=self.period.validation_start):
                    losses = module.losses(batch.to(device))[horizon]
                    totals += torch.stack([losses.sum(), losses.new_tensor(len(losses))])
            total, count = summed_over_processes(totals).tolist()
            return total / count

        limits = self.settings.for_fit
        curve = fit(
            model, training_batches, validation_loss, checkpoint=checkpoint, save_checkpoint=save_checkpoint, **limits
        )
        metrics = {"validation_loss": min(epoch["validation"] for epoch in curve), "horizon": horizon, "curve": curve}
        facts = replace(
            base.facts, kind="hstu", preset=preset, config=asdict(model.config), metrics=base.facts.metrics | metrics
        )
        return Bundle(facts, {name: weight.cpu().numpy() for name, weight in model.state_dict().items()})

    def _cases(self, users: Histories) -> Cases:
        return Cases.of(
            users, len(self.files.tokens), self.period.cutoff.zone, SEQUENCE_LENGTH, self.period.lookback_days
        )

    def _training_part(self, users: Histories) -> Histories:
        return users.where(users.time < self.period.validation_start)

    def _own_users(self, rng: np.random.Generator | None = None) -> Iterator[Histories]:
        """This process's share of each file."""
        own = slice(process_rank(), None, process_count())
        return (users.spans(users.offsets[:-1][own], users.offsets[1:][own]) for users in self.files.read(rng))

    def _batches(self, users: Histories, statistical: Statistical, **options: Any) -> Iterator[Batch]:
        zone, size = self.period.cutoff.zone, self.settings.batch_clicks
        return batches(self._cases(users), statistical, zone, SEQUENCE_LENGTH, size, **options)
