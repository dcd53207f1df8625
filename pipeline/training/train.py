"""Trains a bundle on the clicks up to a cutoff."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import cast

from pipeline import revisions
from pipeline.cutoff import Cutoff
from pipeline.digest import digest
from pipeline.feed import Feed
from pipeline.models.trend import ClicksByDay
from pipeline.records import Json
from pipeline.scoring.bundles import add_bundle
from pipeline.scoring.trend import clicks_by_token
from pipeline.sequences.snapshots import snapshot_name
from pipeline.sequences.window import survey_log
from pipeline.training.data import TrainingData, TrainingPeriod
from pipeline.training.histories import whole_histories
from pipeline.training.processes import by_first_process, is_first_process, launched_processes, process_group
from pipeline.training.selection import select_model
from pipeline.training.trainer import Checkpointing

_log = logging.getLogger(__name__)


def train(feed: Feed, cutoff: Cutoff) -> Json:
    """Train and store a bundle. Returns its summary. Under torchrun only the first process runs Spark and writes."""
    checkpoints = feed.workdir.checkpoints
    with ExitStack() as stack:
        # Before the processes join, so that the first can start again alone if an erasure overtakes it.
        prepared = stack.enter_context(_prepared(feed, cutoff)) if is_first_process() else None
        stack.callback(feed.workdir.erasures.catch_up)  # from here on, an erasure is no reason to start again
        stack.enter_context(process_group())
        data, clicks, run = by_first_process(lambda: cast(tuple[TrainingData, ClicksByDay, str], prepared))
        has_encoder = feed.settings.model.kind in ("hstu", "auto")
        if checkpoint := checkpoints.find(run) if has_encoder else None:
            _log.info("Resuming from the last finished epoch")
        save = partial(checkpoints.save, run) if is_first_process() else None
        bundle, parts = select_model(data, feed.settings, clicks, Checkpointing(checkpoint, save))

        def store() -> Json:
            summary = add_bundle(feed, bundle)
            checkpoints.discard(run)
            return summary | {"parts": parts}

        return by_first_process(store)


@contextmanager
def _prepared(feed: Feed, cutoff: Cutoff) -> Iterator[tuple[TrainingData, ClicksByDay, str]]:
    """The data, everybody's clicks, and the name of the run, under which its checkpoint is kept."""
    training, model = feed.settings.training, feed.settings.model
    survey = survey_log(feed, cutoff)
    days = [when for when, day in survey.days.items() if day.clicks]
    period = TrainingPeriod.split(days, cutoff, training.validation_days, len(survey.days))
    clicks = f"{survey.clicks:,}"
    _log.info("Training on %s clicks from %s, validating from %s", clicks, period.first, period.validation)
    # More epochs or patience carry on the same run. Anything else starts a new one.
    steering = training.model_dump(include={"seed", "validation_days", "batch_clicks", "learning_rate"})
    revision = revisions.in_name(revisions.TRAINING)
    erased = [latest] if (latest := feed.workdir.erasures.latest) else []
    network = model.preset, model.horizon, feed.settings.modalities
    run = digest(snapshot_name(survey), steering, network, launched_processes(), *revision, *erased)
    with whole_histories(feed, survey) as files:
        yield TrainingData(files.read, survey.log.tokens, period), clicks_by_token(survey.volumes), run
