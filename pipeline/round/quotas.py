"""The third stage: each user's arm, shares and counts."""

from collections.abc import Mapping
from contextlib import suppress

from pipeline import revisions
from pipeline.cutoff import Cutoff
from pipeline.errors import Damaged
from pipeline.feed import Feed
from pipeline.round.allocation import Allocation, write_quotas
from pipeline.round.plan import Arm, Plan
from pipeline.round.report import finish_stage
from pipeline.round.scores import RoundScores
from pipeline.workdir.artefacts import name_after
from pipeline.workdir.manifests import Quotas, Scores


def allocate_quotas(feed: Feed, plan: Plan, scores: RoundScores) -> Quotas:
    artefacts = feed.workdir.artefacts
    ticket = feed.workdir.tickets.of(scores.common)
    cutoff = Cutoff(scores.common.cutoff, feed.settings.timezone)
    name = version_name(feed, plan, cutoff, scores.common.name, {arm: own.name for arm, own in scores.own.items()})
    quotas = None if plan.rebuild else artefacts.reusable(Quotas, name)
    if quotas is None:
        allocations = [_allocation(arm, scores.of(arm)) for arm in plan.arms]
        attempt = artefacts.begin(Quotas, name, scores.common)
        with feed.spark("allocate the quotas") as spark:
            written = write_quotas(spark, artefacts, plan.experiment, allocations, attempt, _as_first_built(feed, name))
            quotas = artefacts.commit(written)
    return finish_stage(feed, quotas, ticket)


def version_name(feed: Feed, plan: Plan, cutoff: Cutoff, common_scores: str, own_scores: Mapping[str, str]) -> str:
    """From the names of the scores and all that the plan does with them. Defaults count, since they can change."""
    folding = feed.settings.model_dump(include={"modalities"})
    policies = [
        (arm.name, arm.settings.quota.model_dump(), arm.adjuster and arm.adjuster.identity(cutoff)) for arm in plan.arms
    ]
    split = plan.experiment.model_dump()
    return name_after(common_scores, own_scores, feed.settings.slots, folding, policies, split, revisions.QUOTAS)


def _as_first_built(feed: Feed, name: str) -> Quotas | None:
    """Built again without erased users, a version would get other multipliers, and so change for everybody else."""
    with suppress(Damaged):
        return feed.workdir.artefacts.find(Quotas, name) if feed.workdir.erasures.latest else None
    return None


def _allocation(arm: Arm, scores: Scores) -> Allocation:
    decisions = arm.adjuster.adjust(scores) if arm.adjuster else None
    return Allocation(arm, scores, decisions, arm.settings.policy(scores.tokens, scores.trend))
