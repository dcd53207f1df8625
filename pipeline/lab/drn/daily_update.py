"""DRN's daily update: learn from the day that ended, and publish the next duel."""

import logging
import re

from pipeline.config.arms import ArmSettings
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.experiments.changes import change_to
from pipeline.feed import Feed
from pipeline.lab.drn import transitions
from pipeline.lab.drn.adjuster import DrnAdjuster, Note, agent_for
from pipeline.lab.drn.agent import EXPLORER_PERCENT, KIND
from pipeline.lab.drn.updates import MEMORY_DAYS, major_update, minor_update, perturbation_won
from pipeline.models.bundle import Bundle
from pipeline.quota.settings import QuotaSettings
from pipeline.records import Json
from pipeline.round.plan import resolve_plan
from pipeline.split import CONTROL, Experiment

_log = logging.getLogger(__name__)


def update(feed: Feed, cutoff: Cutoff, *, rehearsal: bool = False, allow_drift: bool = False) -> Json:
    """Learn from a day, once only, and publish the new network. One that fails to go live is taken back."""
    networks, ledger = feed.workdir.lab(KIND), feed.workdir.ledger
    experiment = _next_experiment(ledger.experiment(), cutoff)
    before = networks.current()
    planned = resolve_plan(feed, experiment=experiment).arms
    if not (arms := [arm.settings for arm in planned if isinstance(arm.adjuster, DrnAdjuster)]):
        raise InputError('Nobody is served by DRN. Set quota.policy = "drn", in the config or in a running arm.')
    with feed.publisher() as publisher:
        publisher.verify_owner(may_move=True)
        publisher.refuse_if_held()
    if not ledger.has_clicks_until(cutoff.instant):  # its checks are what vouches for the day's clicks
        raise InputError(f"No round with the clicks of {cutoff.day} is live. Run `feedquota run --day {cutoff.day}`.")
    learnt_through = before.facts.trained_through if before else ""
    if learnt_through > str(cutoff.day):
        raise InputError(
            f"DRN has learnt through {learnt_through}, and cannot go back. Choose that day or a later one."
        )
    if not any(arm.quota.explore for arm in arms):
        _log.warning(f"Warning: no arm of {experiment.name} has quota.explore, so DRN tries nothing new.")

    if before and learnt_through == str(cutoff.day):
        network = before
    else:
        network = _learn(feed.with_settings(arms[0]), cutoff, before, rehearsal)
    networks.save(network)
    networks.set_current(network.id)
    try:
        changed = change_to(feed, experiment, allow_drift=allow_drift)
    except BaseException:
        notes = map(Note.of, next(ledger.swaps()).arms)
        if not any(note and note.network == network.id for note in notes):
            networks.set_current(before.id if before else None)
        raise
    return {"network": network.id, **network.facts.metrics, **changed}


def _next_experiment(running: Experiment, cutoff: Cutoff) -> Experiment:
    """The day's duel, with a new salt so that nobody explores for long. A team's own experiment is left to run."""
    if running.name and not re.fullmatch(r"drn-\d{4}-\d\d-\d\d", running.name):
        return running
    arms = {CONTROL: ArmSettings(), "explorer": ArmSettings(quota={"explore": True})}
    rounding = QuotaSettings().rounding
    duel = Experiment(name=f"drn-{cutoff.day}", arms=arms, taken={"explorer": []}, default_rounding=rounding)
    return duel.ramped({"explorer": EXPLORER_PERCENT})


def _learn(feed: Feed, cutoff: Cutoff, before: Bundle | None, rehearsal: bool) -> Bundle:
    agent = agent_for(feed.settings, before)
    today = transitions.record(feed, cutoff, rehearsal=rehearsal)
    memory = transitions.recall(feed, cutoff.window(MEMORY_DAYS))
    won = None
    if today is None:
        _log.info("No fresh round with DRN was live for half of %s, so that day adds no transitions.", cutoff.day)
    elif today.users and today.network == (before.id if before else None):  # or the duel was another network's
        won = perturbation_won(memory[-1])
        agent = minor_update(agent, memory[-1])
    if memory:
        agent = major_update(agent, memory, seed=cutoff.day.toordinal())
    return agent.bundle(
        timezone=feed.settings.timezone.key,
        trained_from=before.facts.trained_from if before else str(cutoff.day),
        trained_through=str(cutoff.day),
        metrics={"perturbation_won": won, "transitions": sum(len(day.action) for day in memory)},
    )
