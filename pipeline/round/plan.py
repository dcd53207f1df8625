"""What a round is to serve, settled once at its start: the arms, their bundles and their policies."""

from dataclasses import dataclass, field

from pipeline.artefacts.manifests import Quotas, Scores
from pipeline.artefacts.store import Artefacts
from pipeline.artefacts.tickets import take_ticket
from pipeline.feed import Feed
from pipeline.round.adjusters import Reuse, adjuster_for
from pipeline.split import Experiment


class Arm:
    def __init__(self, feed: Feed, experiment: Experiment, name: str, reuse: Reuse) -> None:
        changes = experiment.changes_of(name, feed.settings.quota)
        self.name = name
        self.points = experiment.points_of(name)
        self.settings = feed.settings.for_arm(f"The arm {name}", changes)  # with its changes to [model] and [quota]
        self.has_quota = changes.has_quota
        self.has_own_scores = changes.has_own_scores
        self.bundle = changes.bundle  # if it names one of its own
        self.adjuster = adjuster_for(feed.with_settings(self.settings), reuse) if self.has_quota else None


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    arms: list[Arm]  # without an experiment, one that has every user
    bundle: str | None  # the current one
    ticket: int  # from before the bundle was chosen
    rebuild: bool  # whether to ignore finished work


@dataclass(frozen=True)
class RoundScores:
    """The scores of a plan's arms. Each covers every user, so that a ramp needs no scoring."""

    common: Scores
    own: dict[str, Scores] = field(default_factory=dict)  # of the arms that have their own

    def of(self, arm: Arm) -> Scores:
        return self.own.get(arm.name, self.common)


def resolve_plan(feed: Feed, *, experiment: Experiment | None = None, reuse: Reuse = "current") -> Plan:
    """Settle the plan, by default for the running experiment if there is one."""
    ticket = take_ticket()
    experiment = experiment or feed.workdir.ledger.experiment()
    arms = [Arm(feed, experiment, name, reuse) for name in experiment.arms]
    return Plan(experiment, arms, feed.workdir.bundles.current_id(), ticket, rebuild=reuse == "none")


def scores_behind(artefacts: Artefacts, plan: Plan, earlier: Quotas) -> RoundScores:
    """Load an earlier version's common scores, and those of its arms that the plan has left as they were."""
    scores = RoundScores(artefacts.load(Scores, f"{Scores.kind}/{earlier.source}"))
    earlier_arms = earlier.split.arms if earlier.split else {}
    for name, arm in plan.experiment.arms.items():
        used = artefacts.inputs_of(earlier, name).scores if earlier_arms.get(name) == arm else None
        if used and (valid := artefacts.load_if_valid(Scores, used.name)):
            scores.own[name] = valid
    return scores
