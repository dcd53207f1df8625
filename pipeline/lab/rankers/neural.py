"""Trains the neural rankers, and puts them behind the interface of a ranker."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from pipeline.config.training import TrainingSettings
from pipeline.cutoff import DAY, Cutoff
from pipeline.errors import InputError
from pipeline.lab.impressions.log import ImpressionLog
from pipeline.lab.rankers.features import Features, ListBatch, Vocabulary
from pipeline.lab.rankers.metrics import list_metrics
from pipeline.lab.rankers.nrms import Nrms
from pipeline.lab.rankers.sdm import Sdm
from pipeline.lab.rankers.tcar import Tcar
from pipeline.models.bundle import Bundle
from pipeline.models.histories import length_batches, offsets_of
from pipeline.reporting.progress import progress_bar
from pipeline.training.data import TrainingPeriod
from pipeline.training.trainer import fit

MODELS: dict[str, Callable[..., Any]] = {"nrms": Nrms, "tcar": Tcar, "sdm": Sdm}

_LISTS_PER_STEP = 128
_PLACES_PER_BATCH = 16_384


class NeuralRanker:
    def __init__(self, model: Any, features: Features) -> None:
        self._model, self._features = model.eval(), features
        self.retrieves = isinstance(model, Sdm)

    @classmethod
    def load(cls, bundle: Bundle, log: ImpressionLog) -> "NeuralRanker":
        vocabulary = Vocabulary(**bundle.facts.vocabulary or {})
        model = MODELS[bundle.facts.kind](vocabulary, **bundle.facts.config)
        model.load_state_dict({name: torch.tensor(weight) for name, weight in bundle.weights.items()})
        return cls(model, Features(log, vocabulary))

    @torch.no_grad()
    def score(self, lists: np.ndarray) -> np.ndarray:
        sizes = self._features.log.sizes[lists]
        offsets = offsets_of(sizes)
        scores = np.zeros(offsets[-1])
        for some, _ in length_batches(sizes + self._features.history_lengths(lists), _PLACES_PER_BATCH, 16):
            batch = self._features.batch(lists[some])
            filled = batch.shown.filled.numpy()
            scores[(offsets[some, None] + np.arange(filled.shape[1]))[filled]] = self._model(batch).numpy()[filled]
        # Items that a model cannot tell apart must tie, whatever the last bits of its sums.
        return scores.round(5)

    @torch.no_grad()
    def score_catalogue(self, lists: np.ndarray) -> np.ndarray:
        features = self._features
        ages = features.ages(np.arange(len(features.log.items)), features.log.start[lists, None])
        return self._model.retrieve(features.batch(lists), features.items, ages).numpy()


def train_ranker(
    kind: str, log: ImpressionLog, period: TrainingPeriod, settings: TrainingSettings, **config: bool
) -> Bundle:
    """Train a ranker until the AUC of the validation days no longer rises."""
    training = log.lists_between(period.first, Cutoff.after(period.validation - DAY, log.zone))
    vocabulary = Vocabulary.of(log, training)
    features = Features(log, vocabulary)
    has_click, has_skip = log.click_counts > 0, log.click_counts < log.sizes
    training = training[(has_click & has_skip if kind == "nrms" else has_click)[training]]
    validation = log.lists_between(period.validation, period.cutoff)
    validation = validation[(has_click & has_skip)[validation]]
    if not (len(training) and len(validation)):
        raise InputError(
            f"No list {'from' if len(training) else 'before'} {period.validation} has both a click and a skip, so "
            f"{kind} cannot be trained. Check lab.impressions.columns, or change training.validation_days."
        )

    def batches(epoch: int) -> Iterator[ListBatch]:
        rng = np.random.default_rng([settings.seed, epoch])
        shuffled = rng.permutation(training)
        # Lists of like size go together, which halves the padding.
        by_size = shuffled[np.argsort(np.frexp(log.sizes[shuffled])[1], kind="stable")]
        steps = np.array_split(by_size, math.ceil(len(by_size) / _LISTS_PER_STEP))
        with progress_bar(f"{kind}, epoch {epoch}", len(steps)) as advance:
            for step in rng.permutation(len(steps)):
                yield features.batch(steps[step], rng)
                advance(1)

    def one_less_auc(model: Any) -> float:
        owner = np.repeat(validation, log.sizes[validation])
        clicked = log.clicked[log.rows_of(validation)]
        scores = NeuralRanker(model, features).score(validation)
        return 1 - float(list_metrics(owner, clicked, scores).auc.mean()) if np.isfinite(scores).all() else np.nan

    torch.manual_seed(settings.seed)
    model = MODELS[kind](vocabulary, **config)
    curve = fit(model, batches, one_less_auc, **settings.for_fit)
    metrics = {"validation_auc": 1 - np.nanmin([epoch["validation"] for epoch in curve]), "curve": curve}
    facts = period.facts(kind, config, metrics, vocabulary=asdict(vocabulary))
    return Bundle(facts, {name: weight.numpy() for name, weight in model.state_dict().items()})
