"""Model selection: each part of a model corrects those before it, and is kept as far as validation bears it out."""

import copy
from dataclasses import asdict, replace
from typing import Any

import torch
from torch import nn

from pipeline.config import Settings
from pipeline.models.bundle import Bundle
from pipeline.models.counts import COUNTS, CountsPredictor
from pipeline.models.histories import Predictor
from pipeline.models.trend import ClicksByDay
from pipeline.records import Json
from pipeline.scoring.engine import Engine
from pipeline.scoring.predictors import HstuPredictor, load_predictor
from pipeline.training.counts import train_counts_head
from pipeline.training.data import TrainingData
from pipeline.training.encoder import train_encoder
from pipeline.training.gains import Gain
from pipeline.training.processes import by_first_process
from pipeline.training.trainer import Checkpointing
from pipeline.training.trend import choose_trend
from pipeline.training.tuning import tune_statistical
from pipeline.training.validation import Validation


def select_model(
    data: TrainingData, settings: Settings, clicks: ClicksByDay, checkpointing: Checkpointing
) -> tuple[Bundle, list[Json]]:
    """Train and judge each part. Returns the bundle, and each part's gain and cost. The trend needs `clicks`."""
    builder = _BundleBuilder(data, settings)
    if settings.model.kind == "statistical":
        return builder.bundle, builder.parts
    builder.add_counts_head()
    if settings.model.kind != "counts":
        builder.add_encoder(checkpointing)
    builder.add_trend(clicks)
    return builder.finished(), builder.parts


class _BundleBuilder:
    """A bundle that grows by one part at a time."""

    def __init__(self, data: TrainingData, settings: Settings) -> None:
        self._data, self._settings = data, settings
        self._policy = settings.policy(data.tokens)
        statistical, loss = tune_statistical(data)
        metrics = {"validation_loss": loss, "statistical_loss": loss}
        facts = data.period.facts("statistical", {}, metrics, tokens=data.tokens, statistical=statistical)
        self.bundle = Bundle(facts, {})
        self.parts: list[Json] = []
        self._validation = Validation(data, self._policy, data.validation_day)
        self._counting = CountsPredictor(statistical, data.period.cutoff.zone)
        self._predicted = self._baseline = self._validation.predict(statistical)
        self._report("statistical", 1, None, None, statistical)

    def add_counts_head(self) -> None:
        seed = self._settings.training.seed
        head = by_first_process(lambda: train_counts_head(self._data, self._counting, self._validation, seed))
        predictor = replace(self._counting, head=head)
        best = self._validation.best_correction(self._predicted, self._validation.predict(predictor))
        portion = by_first_process(lambda: 0.0 if best.doubt else best.portion)
        self._report("counts", portion, best.gain, best.doubt, predictor)
        self._change(kind="counts", kept={"counts": portion})
        if portion:
            _scale(head.out, portion)
            self._counting = predictor
            self._add_weights(head, COUNTS)

    def add_encoder(self, checkpointing: Checkpointing) -> None:
        model, facts = self._settings.model, self.bundle.facts
        hstu, curve = train_encoder(self._data, self._counting, model, self._settings.training, checkpointing)
        predictor = HstuPredictor(Engine(copy.deepcopy(hstu), model.precision), "day", self._counting)
        best = self._validation.best_correction(self._predicted, self._validation.predict(predictor))
        # Whoever asks for the encoder by name has it for any gain, once the model is clearly ahead of the baseline.
        is_wanted = model.kind == "hstu" and self._counting.head is not None and best.gain.mean > 0
        portion = best.portion if is_wanted or not best.doubt else 0.0
        self._report("encoder", portion, best.gain, best.doubt, predictor)
        if portion or model.kind == "hstu" or model.horizon == "next_click":
            self._change(
                kind="hstu",
                preset=model.preset,
                config=asdict(hstu.config),
                kept=(facts.kept or {}) | {"encoder": portion},
                metrics=facts.metrics | {"horizon": model.horizon, "curve": curve},
            )
            _scale(hstu.day_out, portion)
            self._add_weights(hstu)

    def add_trend(self, clicks: ClicksByDay) -> None:
        population = self.bundle.statistical.population
        choice = choose_trend(self._data, self._policy, self._predictor(), clicks, population)
        self._change(trend=choice.kept)
        self._report("trend", choice.kept.strength if choice.kept else 0, choice.gain, choice.doubt, None)

    def finished(self) -> Bundle:
        facts = self.bundle.facts
        if self._settings.model.kind == "auto" and not (self.bundle.weights or facts.trend):
            self._change(kind="statistical", kept=None)
        if facts.metrics.get("horizon") == "next_click":
            loss = min(epoch["validation"] for epoch in facts.metrics["curve"])
        else:
            gain = self._validation.token_loss(self._baseline) - self._validation.token_loss(self._predicted)
            loss = facts.metrics["statistical_loss"] - gain
        self._change(metrics=facts.metrics | {"validation_loss": loss})
        return self.bundle

    def _change(self, **facts: Any) -> None:
        self.bundle = replace(self.bundle, facts=replace(self.bundle.facts, **facts))

    def _add_weights(self, module: nn.Module, prefix: str = "") -> None:
        weights = {prefix + name: weight.cpu().numpy() for name, weight in module.state_dict().items()}
        self.bundle = replace(self.bundle, weights=self.bundle.weights | weights)
        self._predicted = self._validation.predict(self._predictor())

    def _predictor(self) -> Predictor:
        return load_predictor(self.bundle, "day", self._settings.model.precision)

    def _report(
        self, part: str, kept: float, gain: Gain | None, doubt: str | None, predictor: Predictor | None
    ) -> None:
        """Record what a part gained and costs. `predictor` serves with this part and those before it."""
        row = {
            "part": part,
            "kept": kept,
            "gain": gain.mean if gain else None,
            "standard_error": gain.error if gain else None,
            "microseconds_a_user": round(self._validation.microseconds_a_user(predictor), 1) if predictor else None,
            "reason": None if kept else doubt,
        }
        self.parts.append(row)


@torch.no_grad()
def _scale(last_layer: nn.Linear, portion: float) -> None:
    last_layer.weight.mul_(portion)
    last_layer.bias.mul_(portion)
