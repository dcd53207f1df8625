"""Trains a bundle on the clicks up to a cutoff."""

import logging
from contextlib import ExitStack
from functools import partial

from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.logs.window import survey_log
from pipeline.round.snapshot import snapshot_name
from pipeline.scoring.bundles import add_bundle
from pipeline.training.data import Period
from pipeline.training.histories import whole_histories
from pipeline.training.processes import from_first_process, process_group
from pipeline.training.recipe import Recipe
from pipeline.training.trainer import process_count, process_rank
from pipeline.workdir import Json, Workdir, digest

_log = logging.getLogger(__name__)


def train(settings: Settings, cutoff: Cutoff) -> Json:
    """Returns the new bundle's summary. Under torchrun only the first process runs Spark and writes."""
    workdir, model = Workdir(settings.workdir), settings.model
    with process_group(), ExitStack() as stack:
        is_first, plan = process_rank() == 0, None
        if is_first:
            survey = survey_log(settings, workdir, cutoff)
            days = [when for when, day in survey.days.items() if day.clicks]
            period = Period.split(days, cutoff, settings.training.validation_days, len(survey.days))
            _log.info(
                "Training on %s clicks from %s, validating from %s",
                f"{survey.clicks:,}",
                period.first,
                period.validation,
            )
            recipe = Recipe(stack.enter_context(whole_histories(settings, survey)), period, settings.training)
            # More epochs or patience carry on the same run. Anything else starts a new one.
            steering = settings.training.model_dump(
                include={"seed", "validation_days", "batch_clicks", "learning_rate"}
            )
            plan = recipe, digest(snapshot_name(survey), steering, model.preset, model.horizon, process_count())
        recipe, run = from_first_process(plan)
        if model.kind == "statistical":
            bundle = recipe.statistical_bundle()
        else:
            if checkpoint := workdir.checkpoint(run):
                _log.info("Resuming from the last finished epoch")
            save = partial(workdir.set_checkpoint, run) if is_first else lambda checkpoint: None
            bundle = recipe.hstu_bundle(model.preset, model.horizon, checkpoint, save)
        summary = None
        if is_first:
            summary = add_bundle(settings, bundle)
            workdir.set_checkpoint(run, None)
        return from_first_process(summary)
