"""Where an arm's multipliers for its traffic targets come from."""

from dataclasses import replace
from typing import NamedTuple

from pipeline.artefacts.manifests import AppliedPolicy, Quotas, Scores
from pipeline.artefacts.tables import read_table
from pipeline.cutoff import Cutoff
from pipeline.feed import Feed
from pipeline.quota.policy import Factors
from pipeline.round.allocation import Allocation, members
from pipeline.round.plan import Arm, Plan, RoundScores
from pipeline.scoring.sample import ActivitySample


class Solved(NamedTuple):
    """The multipliers that meet an arm's targets, for lookups without a context and with one."""

    plain: Factors
    in_context: Factors

    @classmethod
    def of(cls, applied: AppliedPolicy) -> "Solved":
        return cls(applied.multipliers, applied.multipliers_in_context)


ByArm = dict[str, Solved]


def multipliers_to_keep(feed: Feed, plan: Plan, scores: RoundScores, cutoff: Cutoff) -> ByArm:
    """The last whole day's, which a refresh keeps for unchanged arms, so that an idle user's quota stands still."""
    arms = list(filter(_has_targets, plan.arms))
    if cutoff.ends_day or not arms:
        return {}
    artefacts = feed.artefacts
    whole_day = Cutoff.after(cutoff.last_whole_day, cutoff.zone)
    names = (name for name in artefacts.names(Quotas) if name.startswith(whole_day.label))
    found = (artefacts.manifest_or_none(Quotas, name) for name in names)
    versions = sorted(filter(None, found), key=artefacts.tickets.of)
    return {
        arm.name: Solved.of(version.policies[arm.name])
        for version in versions  # of which the last used wins
        for arm in arms
        if version.experiment == plan.experiment.name and _is_unchanged(feed, arm, scores.of(arm), version)
    }


def meet_targets(feed: Feed, plan: Plan, allocation: Allocation, known: ByArm) -> Allocation:
    if not _has_targets(allocation.arm):
        return allocation
    if (solved := known.get(allocation.arm.name)) is None:
        artefacts, source = feed.artefacts, allocation.source
        with feed.spark("meet the traffic targets") as spark:
            users = members(read_table(spark, artefacts, source), plan.experiment.name, allocation.arm.points)
            sample = ActivitySample(artefacts, source, users.select("user_id", "probabilities"))
        policy, contexts = allocation.policy_for_source, [one for one in allocation.contexts if one.users]
        solved = Solved(
            sample.solve(policy).multipliers, sample.solve(policy, contexts).multipliers if contexts else {}
        )
    policy = replace(allocation.policy, multipliers=solved.plain)
    return replace(allocation, policy=policy, multipliers_in_context=solved.in_context)


def _has_targets(arm: Arm) -> bool:
    return arm.has_quota and bool(arm.settings.quota.targets)


def _is_unchanged(feed: Feed, arm: Arm, scores: Scores, version: Quotas) -> bool:
    if [one.points for one in version.arms if one.name == arm.name and one.fallback] != [arm.points]:
        return False
    earlier = feed.artefacts.inputs_of(version, arm.name).scores
    has_same_model = earlier is not None and earlier.scoring == scores.scoring
    has_same_policy = version.policies[arm.name].quota == arm.settings.quota
    return has_same_model and has_same_policy and version.modalities == arm.settings.modalities
