"""Applies a policy to every user's scores inside Spark."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from pipeline.columns import to_lists, to_matrix
from pipeline.errors import Refused
from pipeline.quota.policy import Policy
from pipeline.quota.rounding import quantise
from pipeline.spark import query, write_parquet
from pipeline.store.buckets import BUCKETS_PER_PART
from pipeline.store.keys import bucket_count
from pipeline.workdir import Artefact, Workdir

_SCHEMA = "user_id STRING, arm TINYINT, shares ARRAY<SMALLINT>, counts ARRAY<SMALLINT>"


def write_quotas(
    spark: SparkSession, workdir: Workdir, scores: Artefact, policy: Policy, attempt: Artefact
) -> Artefact:
    """Quotas that break a rule are never committed, so nothing can publish them."""
    layout = {"buckets": bucket_count(scores["users"]), "buckets_per_part": BUCKETS_PER_PART}
    users = spark.read.parquet(workdir.data_uri(scores)).select("user_id", "probabilities")
    quotas = query("bucketed_quotas", {"quotas": users.mapInArrow(partial(_allocate, policy), _SCHEMA)}, **layout)
    write_parquet(quotas, workdir.data_uri(attempt), "part")

    facts = policy.facts
    slots = query("quota_totals", {"quotas": spark.read.parquet(workdir.data_uri(attempt))}, **facts["rules"]).collect()
    for problem, what in {
        "not_numbers": "scores that are not numbers",
        "rule_breaks": "counts that break the rules",
    }.items():
        if broken := max(slot[problem] for slot in slots):
            raise Refused(
                f"{broken:,} of {scores['users']:,} users in {scores.ref} have {what} (limit 0). "
                "Promote another bundle with `feedquota models promote`, then rerun."
            )
    fallback = quantise([slot.share for slot in slots])
    arm = {"name": "default", "bundle": scores["bundle"], **facts.pop("rules"), "fallback": fallback}
    return workdir.commit(attempt, users=slots[0].users, arms=[arm], **facts, **layout)


def _allocate(policy: Policy, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for scores in batches:
        shares, counts = policy.apply(to_matrix(scores["probabilities"], len(policy.tokens)))
        yield pa.record_batch(
            {
                "user_id": scores["user_id"],
                "arm": np.zeros(len(scores), np.int8),
                "shares": to_lists(shares.astype(np.int16)),
                "counts": to_lists(counts.astype(np.int16)),
            }
        )
