"""Applies each arm's policy to its users' scores inside Spark."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial, reduce
from operator import or_

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from feedquota_client.keys import bucket_count
from feedquota_client.rounding import Rules, quantise
from pipeline.columns import to_lists, to_matrix
from pipeline.errors import Refused
from pipeline.publishing.buckets import BUCKETS_PER_PART
from pipeline.quota.policy import Policy
from pipeline.round.plan import Arm
from pipeline.scoring.sample import Sample
from pipeline.spark import query, write_parquet
from pipeline.split import Experiment, Ranges
from pipeline.workdir.artefacts import Artefacts, Attempt
from pipeline.workdir.manifests import AppliedPolicy, Decisions, Quotas, Scores
from pipeline.workdir.pointer import ServedArm

_SCHEMA = "user_id STRING, arm TINYINT, shares ARRAY<SMALLINT>, counts ARRAY<SMALLINT>"
_PROBLEMS = {"not_numbers": "scores that are not numbers", "rule_breaks": "counts that break the rules"}


@dataclass(frozen=True)
class Allocation:
    """What one arm's quotas are made from."""

    arm: Arm
    scores: Scores
    decisions: Decisions | None  # an adjuster's shares, which take the place of the scores
    policy: Policy

    @property
    def source(self) -> Scores | Decisions:
        return self.decisions or self.scores

    @property
    def policy_for_source(self) -> Policy:
        return self.policy.over_slots() if self.decisions else self.policy


def write_quotas(
    spark: SparkSession,
    artefacts: Artefacts,
    experiment: Experiment,
    allocations: list[Allocation],
    attempt: Attempt,
    earlier: Quotas | None,
) -> Quotas:
    """Quotas that break a rule get no manifest, so nothing can publish them.

    What depends on all users together is taken from the `earlier` build of the same version, if one is given.
    """
    solved, tables = [], []
    for number, allocation in enumerate(allocations):
        everybody = spark.read.parquet(artefacts.data_uri(allocation.source))
        users = members(everybody, experiment.name, allocation.arm.points).select("user_id", "probabilities")
        allocation = _meeting_targets(artefacts, allocation, users, earlier)
        allocate = partial(_allocate, number, allocation.policy_for_source, allocation.arm.has_quota)
        solved.append(allocation)
        tables.append(users.mapInArrow(allocate, _SCHEMA))
    buckets = earlier.buckets if earlier else bucket_count(solved[0].scores.users)
    all_arms = reduce(DataFrame.union, tables)
    bucketed = query("bucketed_quotas", {"quotas": all_arms}, buckets=buckets, buckets_per_part=BUCKETS_PER_PART)
    write_parquet(bucketed, artefacts.data_uri(attempt), "part")

    totals = _totals(spark.read.parquet(artefacts.data_uri(attempt)), [one.policy.rules for one in solved])
    arms = [_served(one, [row for row in totals if row.arm == number]) for number, one in enumerate(solved)]
    if earlier:
        arms = [arm.changed(fallback=before.fallback) for arm, before in zip(arms, earlier.arms, strict=True)]
    return Quotas(
        **attempt.finish(),
        users=sum(arm.users for arm in arms),
        split=experiment if experiment.name else None,
        modalities=solved[0].policy.modalities,
        slots=solved[0].policy.slots,
        experiment=experiment.name,
        arms=arms,
        policies={one.arm.name: _applied(one) for one in solved},
        buckets=buckets,
        buckets_per_part=BUCKETS_PER_PART,
    )


def members(users: DataFrame, experiment: str | None, points: Ranges) -> DataFrame:
    if experiment is None:
        return users
    is_member = reduce(or_, (F.col("point").between(start, end - 1) for start, end in points), F.lit(False))
    return query("points", {"users": users}, salt=experiment).where(is_member).drop("point")


def _meeting_targets(
    artefacts: Artefacts, allocation: Allocation, users: DataFrame, earlier: Quotas | None
) -> Allocation:
    if not (allocation.arm.has_quota and allocation.policy.settings.targets):
        return allocation
    if earlier:
        multipliers = earlier.policies[allocation.arm.name].multipliers
    else:
        multipliers = Sample.draw(artefacts, allocation.source, users).solve(allocation.policy_for_source).multipliers
    return replace(allocation, policy=replace(allocation.policy, multipliers=multipliers))


def _allocate(arm: int, policy: Policy, has_quota: bool, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for scores in batches:
        probabilities = to_matrix(scores["probabilities"], len(policy.tokens))
        nothing = np.empty((len(scores), 0))
        shares, counts = policy.apply(probabilities) if has_quota else (nothing, nothing)
        yield pa.record_batch(
            {
                "user_id": scores["user_id"],
                "arm": np.full(len(scores), arm, np.int8),
                "shares": to_lists(shares.astype(np.int16)),
                "counts": to_lists(counts.astype(np.int16)),
            }
        )


def _totals(quotas: DataFrame, rules: list[Rules]) -> list[Row]:
    return query(
        "quota_totals",
        {"quotas": quotas},
        slots=len(rules[0].floors),
        page_sizes=[own.page_size for own in rules],
        floors=[floor for own in rules for floor in own.floors],
        caps=[cap for own in rules for cap in own.caps],
    ).collect()


def _served(allocation: Allocation, slots: list[Row]) -> ServedArm:
    """`slots` has the arm's totals for each slot, or nothing if it has no users."""
    _refuse_problems(allocation.scores, slots)
    arm, policy, notes = allocation.arm, allocation.policy, {}
    if arm.adjuster and allocation.decisions:
        notes[policy.settings.policy] = arm.adjuster.note(allocation.decisions)
    shares = [slot.share for slot in slots] or [1] * len(policy.slots)
    return ServedArm(
        name=arm.name,
        bundle=allocation.scores.bundle if arm.has_quota else None,
        points=arm.points,
        users=slots[0].users if slots else 0,
        rounding=policy.settings.rounding,
        fallback=quantise(shares) if arm.has_quota else [],
        **asdict(policy.rules) | notes,
    )


def _refuse_problems(scores: Scores, slots: list[Row]) -> None:
    for problem, what in _PROBLEMS.items():
        if broken := max((slot[problem] for slot in slots), default=0):
            raise Refused(
                f"{broken:,} of {slots[0].users:,} users in {scores.ref} have {what} (limit 0). "
                "Promote another bundle with `feedquota models promote`, then rerun."
            )


def _applied(allocation: Allocation) -> AppliedPolicy:
    policy = allocation.policy
    return AppliedPolicy(
        scores=allocation.source.ref, folding=policy.folding, quota=policy.settings, multipliers=policy.multipliers
    )
