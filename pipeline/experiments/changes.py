"""Starts, ramps and stops an experiment. Each change goes live at once, from the live round's scores."""

import logging
import re
from collections.abc import Mapping

from pipeline.artefacts.manifests import Quotas
from pipeline.checks.gate import FailedChecks
from pipeline.config.arms import NAME_PATTERN, ArmSettings
from pipeline.errors import FeedquotaError, InputError, Refused
from pipeline.feed import Feed
from pipeline.quota.settings import QuotaSettings
from pipeline.records import Json
from pipeline.round.apply import republish
from pipeline.scoring.bundles import require_bundle
from pipeline.split import CONTROL, NO_EXPERIMENT, Experiment, percent_of
from pipeline.workdir.experiments import Criteria

_log = logging.getLogger(__name__)


def start(
    feed: Feed, name: str, percents: Mapping[str, float], criteria: Criteria, *, allow_drift: bool = False
) -> Json:
    """The arms and the criteria are stored, so that editing the config cannot change a running experiment."""
    settings, ledger = feed.settings, feed.workdir.ledger
    running = ledger.experiment()
    if running.name not in (None, name):
        raise InputError(f"The experiment {running.name} is running. End it with `feedquota experiment stop` first.")
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f'"{name}" cannot name an experiment. Use up to 64 letters, digits, dots, - and _.')
    if running.name is None and any(pointer.experiment == name for pointer in ledger.readable_swaps()):
        raise InputError(
            f"An experiment named {name} has run before, and would split the same users. Choose a new name."
        )
    if CONTROL in percents:
        raise InputError(f"The {CONTROL} has the users whom the other arms leave. Give it no percentage.")
    if unknown := sorted(percents.keys() - settings.arms.keys()):
        raise InputError(f"The config has no [arms.{unknown[0]}]. Add it; left empty, it makes an A/A test.")
    arms = {arm: settings.arms.get(arm, ArmSettings()) for arm in (CONTROL, *percents)}
    for bundle in filter(None, (arm.bundle for arm in arms.values())):
        require_bundle(feed, bundle)
    rounding = running.default_rounding if running.name else QuotaSettings().rounding
    empty = Experiment(name=name, arms=arms, taken={arm: [] for arm in percents}, default_rounding=rounding)
    experiment = empty.ramped(percents)
    if running.name and experiment != running:
        raise InputError(
            f"{name} is running with other arms or percentages. Use `feedquota experiment ramp`, or stop it."
        )
    if running.name is None:
        feed.workdir.experiments.set_criteria(name, criteria)
    elif criteria != (feed.workdir.experiments.criteria(name) or Criteria()):
        raise InputError(f"{name} is running with another metric or other guards, which are fixed. Start a new one.")
    return change_to(feed, experiment, allow_drift=allow_drift) | {"metric": criteria.metric, "guards": criteria.guards}


def ramp(feed: Feed, percents: Mapping[str, float], *, allow_drift: bool = False) -> Json:
    experiment = feed.workdir.ledger.experiment()
    if experiment.name is None:
        raise InputError("No experiment is running. Begin one with `feedquota experiment start`.")
    return change_to(feed, experiment.ramped(percents), allow_drift=allow_drift)


def stop(feed: Feed, *, allow_drift: bool = False) -> Json:
    """End the experiment, even if that cannot go live yet. The checks let the arms' users move, but nobody else."""
    _catch_up(feed)
    ledger = feed.workdir.ledger
    live = next(ledger.readable_swaps(), None)
    is_served = live is not None and live.experiment is not None  # as it is after a stop that could not go live
    if not (ledger.has_experiment() or is_served):
        _log.info("No experiment is running, so nothing changes.")
        return _summary(NO_EXPERIMENT, ledger.live_version())
    ledger.set_experiment(NO_EXPERIMENT)
    if ledger.hold():
        _log.info("Publishing is on hold, so this takes effect with the first round after `feedquota resume`.")
        return _summary(NO_EXPERIMENT, None)
    try:
        return _summary(NO_EXPERIMENT, _republish(feed, allow_drift))
    except FailedChecks as refusal:
        way_out = "The arms are served until a version passes. If [quota] was changed, put it back and stop again."
        raise FailedChecks(refusal.verdict, *refusal.args, way_out) from None


def change_to(feed: Feed, experiment: Experiment, *, allow_drift: bool = False) -> Json:
    """A change that fails to go live is taken back, or it would fail every later round too."""
    ledger = feed.workdir.ledger
    before = ledger.experiment()
    ledger.set_experiment(experiment)
    try:
        return _summary(experiment, _republish(feed, allow_drift))
    except BaseException:
        live = feed.artefacts.manifest_or_none(Quotas, ledger.live_version())
        if not (live and live.is_split_as(experiment)):
            ledger.set_experiment(before)
        raise


def _republish(feed: Feed, allow_drift: bool) -> str | None:
    report = republish(feed, allow_drift=allow_drift) if feed.workdir.ledger.has_swaps() else None
    if report:
        return report.version
    _log.info("Nothing is live yet, so this takes effect with the first round.")
    return None


def _catch_up(feed: Feed) -> None:
    """Refuses a stranger. A Redis that is away is no reason to let an experiment go on."""
    try:
        with feed.publisher() as publisher:
            publisher.verify_owner()
    except Refused:
        raise
    except FeedquotaError:
        return


def _summary(experiment: Experiment, version: str | None) -> Json:
    percents = {arm: percent_of(experiment.points_of(arm)) for arm in experiment.arms}
    return {"experiment": experiment.name, "arms": percents, "version": version}
