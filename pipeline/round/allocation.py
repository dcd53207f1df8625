"""Applies each arm's policy to its users' scores inside Spark."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial, reduce
from operator import or_

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from pipeline.columns import to_lists, to_matrix
from pipeline.errors import Refused
from pipeline.publishing.buckets import BUCKETS_PER_PART
from pipeline.quota.policy import Policy
from pipeline.quota.rounding import quantise
from pipeline.scoring.sample import Sample
from pipeline.spark import query, write_parquet
from pipeline.split import Ranges
from pipeline.store.keys import bucket_count
from pipeline.workdir import Artefact, Json, Workdir

_SCHEMA = "user_id STRING, arm TINYINT, shares ARRAY<SMALLINT>, counts ARRAY<SMALLINT>"
_PROBLEMS = {"not_numbers": "scores that are not numbers", "rule_breaks": "counts that break the rules"}


@dataclass(frozen=True)
class Arm:
    name: str
    points: Ranges
    scores: Artefact  # of every user, so that a ramp needs no scoring
    policy: Policy
    has_quota: bool = True
    decisions: Artefact | None = None  # under DRN, the shares that take the place of the scores


def write_quotas(
    spark: SparkSession, workdir: Workdir, experiment: str | None, arms: list[Arm], attempt: Artefact
) -> Artefact:
    """Quotas that break a rule are never committed, so nothing can publish them."""
    solved, tables = [], []
    for number, arm in enumerate(arms):
        source, policy = (arm.decisions, arm.policy.over_slots()) if arm.decisions else (arm.scores, arm.policy)
        users = members(spark.read.parquet(workdir.data_uri(source)), experiment, arm.points)
        users = users.select("user_id", "probabilities")
        if arm.has_quota and policy.settings.targets:
            policy = Sample.draw(workdir, source, users).solve(policy)
        solved.append(replace(arm, policy=replace(arm.policy, multipliers=policy.multipliers)))
        tables.append(users.mapInArrow(partial(_allocate, number, policy, arm.has_quota), _SCHEMA))
    layout = {"buckets": bucket_count(arms[0].scores["users"]), "buckets_per_part": BUCKETS_PER_PART}
    quotas = query("bucketed_quotas", {"quotas": reduce(DataFrame.union, tables)}, **layout)
    write_parquet(quotas, workdir.data_uri(attempt), "part")

    totals = _totals(spark.read.parquet(workdir.data_uri(attempt)), solved)
    entries = [_entry(arm, [row for row in totals if row.arm == number]) for number, arm in enumerate(solved)]
    return workdir.commit(
        attempt,
        users=sum(entry["users"] for entry in entries),
        slots=arms[0].policy.slots,
        experiment=experiment,
        arms=entries,
        policies={arm.name: _record(arm) for arm in solved},
        **layout,
    )


def members(users: DataFrame, experiment: str | None, points: Ranges) -> DataFrame:
    if experiment is None:
        return users
    is_member = reduce(or_, (F.col("point").between(start, end - 1) for start, end in points), F.lit(False))
    return query("points", {"users": users}, salt=experiment).where(is_member).drop("point")


def _allocate(arm: int, policy: Policy, has_quota: bool, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for scores in batches:
        probabilities = to_matrix(scores["probabilities"], len(policy.tokens))
        shares, counts = policy.apply(probabilities) if has_quota else (probabilities[:, :0],) * 2
        yield pa.record_batch(
            {
                "user_id": scores["user_id"],
                "arm": np.full(len(scores), arm, np.int8),
                "shares": to_lists(shares.astype(np.int16)),
                "counts": to_lists(counts.astype(np.int16)),
            }
        )


def _totals(quotas: DataFrame, arms: list[Arm]) -> list[Row]:
    rules = [arm.policy.rules for arm in arms]
    return query(
        "quota_totals",
        {"quotas": quotas},
        slots=len(rules[0].floors),
        page_sizes=[own.page_size for own in rules],
        floors=[floor for own in rules for floor in own.floors],
        caps=[cap for own in rules for cap in own.caps],
    ).collect()


def _entry(arm: Arm, slots: list[Row]) -> Json:
    """The arm as the pointer has it."""
    for problem, what in _PROBLEMS.items():
        if broken := max((slot[problem] for slot in slots), default=0):
            raise Refused(
                f"{broken:,} of {slots[0].users:,} users in {arm.scores.ref} have {what} (limit 0). "
                "Promote another bundle with `feedquota models promote`, then rerun."
            )
    entry = {
        "name": arm.name,
        "bundle": arm.scores["bundle"] if arm.has_quota else None,
        "points": arm.points,
        "users": slots[0].users if slots else 0,
        **asdict(arm.policy.rules),
        "rounding": arm.policy.settings.rounding,
        "fallback": quantise([slot.share for slot in slots] or [1] * len(arm.policy.slots)) if arm.has_quota else [],
    }
    if made := arm.decisions:
        entry["drn"] = {"network": made["network"], "explore": arm.policy.settings.explore, "decisions": made.ref}
    return entry


def _record(arm: Arm) -> Json:
    """What `get --explain` and `preview` need to know, and readers do not."""
    policy = arm.policy
    return {
        "scores": (arm.decisions or arm.scores).ref,
        "folding": policy.folding,
        "quota": policy.settings.model_dump(),
        "multipliers": policy.multipliers,
    }
