"""Applies a policy to every user's scores inside Spark."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from pipeline.columns import to_lists, to_matrix
from pipeline.quota.policy import Policy

_SCHEMA = "user_id STRING, arm TINYINT, shares ARRAY<SMALLINT>, counts ARRAY<SMALLINT>"


def allocate(scores: DataFrame, policy: Policy) -> DataFrame:
    return scores.select("user_id", "probabilities").mapInArrow(partial(_allocate, policy), _SCHEMA)


def _allocate(policy: Policy, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for scores in batches:
        shares, counts = policy.apply(to_matrix(scores["probabilities"], len(policy.folding)))
        yield pa.record_batch(
            {
                "user_id": scores["user_id"],
                "arm": np.zeros(len(scores), np.int8),
                "shares": to_lists(shares.astype(np.int16)),
                "counts": to_lists(counts.astype(np.int16)),
            }
        )
