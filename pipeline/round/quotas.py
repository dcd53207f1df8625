"""The third stage: each user's arm, shares and counts."""

import time
from collections.abc import Mapping
from contextlib import suppress

from feedquota_client.keys import bucket_count
from pipeline import revisions
from pipeline.cutoff import Cutoff
from pipeline.digest import digest
from pipeline.errors import Damaged
from pipeline.feed import Feed
from pipeline.publishing.buckets import BUCKETS_PER_PART
from pipeline.quota.draws import salt_of
from pipeline.round.allocation import Allocation, write_quotas
from pipeline.round.multipliers import ByArm, meeting_targets, of_the_last_whole_day
from pipeline.round.plan import Arm, Plan
from pipeline.round.report import finish_stage
from pipeline.round.scores import RoundScores
from pipeline.workdir.artefacts import name_after
from pipeline.workdir.manifests import Quotas, Scores


def allocate_quotas(feed: Feed, plan: Plan, scores: RoundScores) -> Quotas:
    artefacts = feed.workdir.artefacts
    ticket = feed.workdir.tickets.of(scores.common)
    cutoff = Cutoff(scores.common.cutoff, feed.settings.timezone)
    kept = of_the_last_whole_day(feed, plan, scores, cutoff)
    own_scores = {arm: own.name for arm, own in scores.own.items()}
    name = version_name(feed, plan, cutoff, scores.common.name, own_scores, kept)
    quotas = None if plan.rebuild else artefacts.reusable(Quotas, name)
    return finish_stage(feed, quotas or _build(feed, plan, scores, cutoff, name, kept), ticket)


def version_name(
    feed: Feed, plan: Plan, cutoff: Cutoff, common_scores: str, own_scores: Mapping[str, str], kept: ByArm | None = None
) -> str:
    """From the names of the scores and all that the plan does with them. Defaults count, since they can change."""
    policies = [
        (arm.name, arm.settings.quota.model_dump(), arm.adjuster and arm.adjuster.identity(cutoff)) for arm in plan.arms
    ]
    return name_after(common_scores, own_scores, *_rules(feed, plan, policies), *([kept] if kept else []))


def _rules(feed: Feed, plan: Plan, policies: object) -> tuple[object, ...]:
    folding = feed.settings.model_dump(include={"modalities"})
    return feed.settings.slots, folding, policies, plan.experiment.model_dump(), revisions.QUOTAS


def _build(feed: Feed, plan: Plan, scores: RoundScores, cutoff: Cutoff, name: str, kept: ByArm) -> Quotas:
    artefacts, stored = feed.workdir.artefacts, _as_stored(feed, name)
    # Built again without erased users, a version would get other multipliers, and so change for everybody else.
    first = stored if feed.workdir.erasures.latest else None
    allocations = [_allocation(arm, artefacts.checked(scores.of(arm)), cutoff) for arm in plan.arms]
    started, known = time.time(), {arm: one.multipliers for arm, one in first.policies.items()} if first else kept
    allocations = [meeting_targets(feed, plan, allocation, known) for allocation in allocations]
    buckets = stored.buckets if stored else bucket_count(scores.common.users)  # Redis may have a copy of it
    recipe = _recipe(feed, plan, allocations, buckets)

    def fits(base: Quotas) -> bool:
        return base.recipe == recipe and all(allocation.scored_since(base) for allocation in allocations)

    can_be_delta = recipe and not plan.rebuild and all(allocation.scores.base for allocation in allocations)
    base = artefacts.base_for_delta(Quotas, name, fits) if can_be_delta else None
    attempt = artefacts.begin(Quotas, name, scores.common, started, over=base)
    with feed.spark("allocate the quotas") as spark:
        quotas = write_quotas(spark, artefacts, plan.experiment, allocations, attempt, buckets)
    arms = quotas.arms
    if first:
        arms = [arm.changed(fallback=before.fallback) for arm, before in zip(arms, first.arms, strict=True)]
    return artefacts.commit(quotas.changed(arms=arms, recipe=recipe), is_counted=True)


def _recipe(feed: Feed, plan: Plan, allocations: list[Allocation], buckets: int) -> str | None:
    """Under equal recipes, equal scores give a user the same row. An adjuster looks at more than the scores."""
    if any(allocation.decisions for allocation in allocations):
        return None
    policies = [
        (one.arm.name, one.policy.settings.model_dump(), one.policy.tokens, one.policy.trend, one.policy.multipliers)
        for one in allocations
    ]
    salts = [allocation.salt for allocation in allocations]
    return digest(*_rules(feed, plan, policies), salts, buckets, BUCKETS_PER_PART)


def _as_stored(feed: Feed, name: str) -> Quotas | None:
    with suppress(Damaged):
        return feed.workdir.artefacts.find(Quotas, name)
    return None


def _allocation(arm: Arm, scores: Scores, cutoff: Cutoff) -> Allocation:
    decisions = arm.adjuster.adjust(scores) if arm.adjuster else None
    is_drawn = arm.has_quota and arm.settings.quota.rounding == "sampled"
    salt = salt_of(cutoff.last_whole_day) if is_drawn else None
    return Allocation(arm, scores, decisions, arm.settings.policy(scores.tokens, scores.trend), salt)
