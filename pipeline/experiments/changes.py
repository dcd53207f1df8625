"""Starts, ramps and stops an experiment. Each change goes live at once, from the live round's scores."""

import logging
import re
from collections.abc import Mapping

from pipeline.config import Settings
from pipeline.config.arms import NAME_PATTERN, ArmSettings
from pipeline.errors import InputError
from pipeline.round import stages
from pipeline.round.publish import publish
from pipeline.scoring.bundles import fitting_bundle
from pipeline.split import CONTROL, NO_EXPERIMENT, Experiment, percent_of
from pipeline.workdir import Json, Workdir

_log = logging.getLogger(__name__)


def start(settings: Settings, name: str, percents: Mapping[str, float], *, allow_drift: bool = False) -> Json:
    """The arms are copied from the config, so that editing [arms] cannot change a running experiment."""
    running = stages.running_experiment(settings).name
    if running not in (None, name):
        raise InputError(f"The experiment {running} is running. End it with `feedquota experiment stop` first.")
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f'"{name}" cannot name an experiment. Use up to 64 letters, digits, dots, - and _.')
    if running is None and any(pointer["experiment"] == name for pointer in Workdir(settings.workdir).swaps()):
        raise InputError(
            f"An experiment named {name} has run before, and would split the same users. Choose a new name."
        )
    if CONTROL in percents:
        raise InputError(f"The {CONTROL} has the users whom the other arms leave. Give it no percentage.")
    if unknown := sorted(percents.keys() - settings.arms.keys()):
        raise InputError(f"The config has no [arms.{unknown[0]}]. Add it; left empty, it makes an A/A test.")
    arms = {arm: settings.arms.get(arm, ArmSettings()) for arm in (CONTROL, *percents)}
    for bundle in filter(None, (arm.bundle for arm in arms.values())):
        fitting_bundle(settings, bundle)
    experiment = Experiment(name=name, arms=arms, taken={arm: [] for arm in percents}).ramped(percents)
    if running and experiment != stages.running_experiment(settings):
        raise InputError(
            f"{name} is running with other arms or percentages. Use `feedquota experiment ramp`, or stop it."
        )
    return change_to(settings, experiment, allow_drift=allow_drift)


def ramp(settings: Settings, percents: Mapping[str, float], *, allow_drift: bool = False) -> Json:
    experiment = stages.running_experiment(settings)
    if experiment.name is None:
        raise InputError("No experiment is running. Begin one with `feedquota experiment start`.")
    return change_to(settings, experiment.ramped(percents), allow_drift=allow_drift)


def stop(settings: Settings) -> Json:
    """The way back is never refused for drift, and stands even if it cannot go live yet."""
    workdir = Workdir(settings.workdir)
    workdir.set_experiment(None)
    if workdir.hold():
        _log.info("Publishing is on hold, so this takes effect with the first round after `feedquota resume`.")
        return _summary(NO_EXPERIMENT, None)
    return _summary(NO_EXPERIMENT, _republish(settings, allow_drift=True))


def change_to(settings: Settings, experiment: Experiment, *, allow_drift: bool = False) -> Json:
    """A change that fails to go live is taken back, or it would fail every later round too."""
    workdir = Workdir(settings.workdir)
    before, wanted = workdir.experiment(), experiment.model_dump(mode="json")
    workdir.set_experiment(wanted)
    try:
        return _summary(experiment, _republish(settings, allow_drift))
    except BaseException:
        live = workdir.lineage(next(workdir.swaps(), {}).get("version", "")).get("quotas")
        if not (live and live.manifest.get("split") == wanted):
            workdir.set_experiment(before)
        raise


def _republish(settings: Settings, allow_drift: bool) -> str | None:
    workdir = Workdir(settings.workdir)
    scores = workdir.lineage(next(workdir.swaps(), {}).get("version", "")).get("scores")
    if scores is None:
        _log.info("Nothing is live yet, so this takes effect with the first round.")
        return None
    return publish(settings, stages.quotas(settings, scores.ref), allow_drift=allow_drift)["version"]


def _summary(experiment: Experiment, version: str | None) -> Json:
    percents = {arm: percent_of(experiment.points_of(arm)) for arm in experiment.arms}
    return {"experiment": experiment.name, "arms": percents, "version": version}
