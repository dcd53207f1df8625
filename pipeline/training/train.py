"""Trains a bundle on the clicks up to a cutoff."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from pipeline import revisions
from pipeline.cutoff import Cutoff
from pipeline.digest import digest
from pipeline.feed import Feed
from pipeline.logs.window import survey_log
from pipeline.records import Json
from pipeline.round.sequences import snapshot_name
from pipeline.scoring.bundles import add_bundle
from pipeline.training.data import Period
from pipeline.training.histories import whole_histories
from pipeline.training.processes import from_first_process, process_group
from pipeline.training.recipe import Recipe
from pipeline.training.trainer import process_count, process_rank

_log = logging.getLogger(__name__)


def train(feed: Feed, cutoff: Cutoff) -> Json:
    """Returns the new bundle's summary. Under torchrun only the first process runs Spark and writes."""
    checkpoints, model = feed.workdir.checkpoints, feed.settings.model
    with process_group(), ExitStack() as stack:
        is_first = process_rank() == 0
        recipe, run = from_first_process(stack.enter_context(_prepared(feed, cutoff)) if is_first else None)
        if model.kind == "statistical":
            bundle = recipe.statistical_bundle()
        else:
            if checkpoint := checkpoints.find(run):
                _log.info("Resuming from the last finished epoch")
            save = partial(checkpoints.save, run) if is_first else lambda checkpoint: None
            bundle = recipe.hstu_bundle(model.preset, model.horizon, checkpoint, save)
        summary = None
        if is_first:
            summary = add_bundle(feed, bundle)
            checkpoints.discard(run)
        return from_first_process(summary)


@contextmanager
def _prepared(feed: Feed, cutoff: Cutoff) -> Iterator[tuple[Recipe, str]]:
    """The recipe, and the name of the run, under which its checkpoint is kept."""
    training, model = feed.settings.training, feed.settings.model
    survey = survey_log(feed, cutoff)
    days = [when for when, day in survey.days.items() if day.clicks]
    period = Period.split(days, cutoff, training.validation_days, len(survey.days))
    _log.info(
        "Training on %s clicks from %s, validating from %s", f"{survey.clicks:,}", period.first, period.validation
    )
    # More epochs or patience carry on the same run. Anything else starts a new one.
    steering = training.model_dump(include={"seed", "validation_days", "batch_clicks", "learning_rate"})
    revision = revisions.in_name(revisions.TRAINING)
    erased = [latest] if (latest := feed.workdir.erasures.latest) else []
    run = digest(snapshot_name(survey), steering, model.preset, model.horizon, process_count(), *revision, *erased)
    with whole_histories(feed, survey) as files:
        yield Recipe(files, period, training), run
