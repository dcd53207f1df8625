"""Where an arm's multipliers for its traffic targets come from."""

from dataclasses import replace

from pipeline.cutoff import Cutoff
from pipeline.feed import Feed
from pipeline.round.allocation import Allocation, members
from pipeline.round.plan import Arm, Plan
from pipeline.round.scores import RoundScores
from pipeline.scoring.sample import Sample
from pipeline.workdir.manifests import Quotas, Scores
from pipeline.workdir.tables import read_table

ByArm = dict[str, dict[str, float]]


def of_the_last_whole_day(feed: Feed, plan: Plan, scores: RoundScores, cutoff: Cutoff) -> ByArm:
    """For a refresh, so that the quota of a user who did not click stands still. Only for arms that are unchanged."""
    arms = list(filter(_has_targets, plan.arms))
    if cutoff.ends_day or not arms:
        return {}
    workdir, day = feed.workdir, Cutoff.after(cutoff.last_whole_day, cutoff.zone)
    names = (name for name in workdir.artefacts.names(Quotas) if name.startswith(day.label))
    versions = sorted(filter(None, (workdir.artefacts.peek(Quotas, name) for name in names)), key=workdir.tickets.of)
    return {
        arm.name: version.policies[arm.name].multipliers
        for version in versions  # of which the last used wins
        for arm in arms
        if version.experiment == plan.experiment.name and _is_unchanged(feed, arm, scores.of(arm), version)
    }


def meeting_targets(feed: Feed, plan: Plan, allocation: Allocation, known: ByArm) -> Allocation:
    if not _has_targets(allocation.arm):
        return allocation
    if (multipliers := known.get(allocation.arm.name)) is None:
        artefacts, source = feed.workdir.artefacts, allocation.source
        with feed.spark("meet the traffic targets") as spark:
            users = members(read_table(spark, artefacts, source), plan.experiment.name, allocation.arm.points)
            sample = Sample.draw(artefacts, source, users.select("user_id", "probabilities"))
        multipliers = sample.solve(allocation.policy_for_source).multipliers
    return replace(allocation, policy=replace(allocation.policy, multipliers=multipliers))


def _has_targets(arm: Arm) -> bool:
    return arm.has_quota and bool(arm.settings.quota.targets)


def _is_unchanged(feed: Feed, arm: Arm, scores: Scores, version: Quotas) -> bool:
    if [one.points for one in version.arms if one.name == arm.name and one.fallback] != [arm.points]:
        return False
    earlier = feed.workdir.artefacts.inputs_of(version, arm.name).scores
    has_same_model = earlier is not None and earlier.scoring == scores.scoring
    policy = version.policies[arm.name].quota, version.modalities
    return has_same_model and policy == (arm.settings.quota, arm.settings.modalities)
