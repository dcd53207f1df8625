"""DRN's daily update: learn from the day that ended, and publish the next duel."""

import logging
import re

from pipeline.config import Settings
from pipeline.config.arms import ArmSettings
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.experiments.changes import change_to
from pipeline.feed import open_publisher
from pipeline.lab import shelf
from pipeline.lab.drn import transitions
from pipeline.lab.drn.adjuster import agent_for
from pipeline.lab.drn.agent import EXPLORER_PERCENT
from pipeline.lab.drn.updates import MEMORY_DAYS, major_update, minor_update, perturbation_won
from pipeline.models.bundle import Bundle
from pipeline.operations.readiness import round_is_live
from pipeline.round import stages
from pipeline.round.publish import refuse_if_held
from pipeline.split import CONTROL, Experiment
from pipeline.workdir import Json, Workdir

_log = logging.getLogger(__name__)


def update(settings: Settings, cutoff: Cutoff, *, rehearsal: bool = False, allow_drift: bool = False) -> Json:
    """Each day is learnt from once. A network that fails to go live is taken back."""
    experiment, before = _next_experiment(settings, cutoff), shelf.fetch(settings, "drn")
    if not (arms := stages.drn_arms(settings, experiment)):
        raise InputError('Nobody is served by DRN. Set quota.policy = "drn", in the config or in a running arm.')
    with open_publisher(settings) as publisher:
        refuse_if_held(publisher)
    if not round_is_live(settings, cutoff.day):  # its checks are what vouches for the day's clicks
        raise InputError(f"No round with the clicks of {cutoff.day} is live. Run `feedquota run --day {cutoff.day}`.")
    learnt_through = before.facts.trained_through if before else ""
    if learnt_through > str(cutoff.day):
        raise InputError(
            f"DRN has learnt through {learnt_through}, and cannot go back. Choose that day or a later one."
        )
    if not any(arm.quota.explore for arm in arms):
        _log.warning(f"Warning: no arm of {experiment.name} has quota.explore, so DRN tries nothing new.")

    network = before if before and learnt_through == str(cutoff.day) else _learn(arms[0], cutoff, before, rehearsal)
    shelf.store(settings, network)
    workdir = Workdir(settings.workdir)
    try:
        return {"network": network.id, **network.facts.metrics} | change_to(
            settings, experiment, allow_drift=allow_drift
        )
    except BaseException:
        if all(arm.get("drn", {}).get("network") != network.id for arm in next(workdir.swaps())["arms"]):
            workdir.lab("drn").set_current_bundle(before.id if before else None)
        raise


def _next_experiment(settings: Settings, cutoff: Cutoff) -> Experiment:
    """A team's own experiment is left to run. Otherwise each day has a new salt, so that nobody explores for long."""
    running = stages.running_experiment(settings)
    if running.name and not re.fullmatch(r"drn-\d{4}-\d\d-\d\d", running.name):
        return running
    arms = {CONTROL: ArmSettings(), "explorer": ArmSettings(quota={"explore": True})}
    return Experiment(name=f"drn-{cutoff.day}", arms=arms, taken={"explorer": []}).ramped(
        {"explorer": EXPLORER_PERCENT}
    )


def _learn(settings: Settings, cutoff: Cutoff, before: Bundle | None, rehearsal: bool) -> Bundle:
    agent, today = agent_for(settings, before), transitions.record(settings, cutoff, rehearsal=rehearsal)
    memory, won = transitions.recall(settings, cutoff.window(MEMORY_DAYS)), None
    if today is None:
        _log.info("No fresh round with DRN was live for half of %s, so that day adds no transitions.", cutoff.day)
    elif today["users"] and today["network"] == (before and before.id):  # or the duel was another network's
        agent, won = minor_update(agent, memory[-1]), perturbation_won(memory[-1])
    if memory:
        agent = major_update(agent, memory, seed=cutoff.day.toordinal())
    return agent.bundle(
        timezone=settings.timezone.key,
        trained_from=before.facts.trained_from if before else str(cutoff.day),
        trained_through=str(cutoff.day),
        metrics={"perturbation_won": won, "transitions": sum(len(day.action) for day in memory)},
    )
