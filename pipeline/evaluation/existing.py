"""The shares that an existing system gave, for the cases of a trial."""

import numpy as np
import pyarrow as pa

from pipeline.columns import to_matrix
from pipeline.config import Settings
from pipeline.errors import InputError
from pipeline.feed import open_spark
from pipeline.logs.score_files import read_scores
from pipeline.spark import query


def shares_for_cases(settings: Settings, location: str, user_ids: np.ndarray, days: np.ndarray) -> np.ndarray:
    """(cases, slots), NaN where `location` has no row. It has user_id, a column for each slot, and perhaps day."""
    with open_spark(settings, f"read {location}") as spark:
        cases = spark.createDataFrame(pa.table({"place": np.arange(len(days)), "user_id": user_ids, "day": days}))
        found = query(
            "shares_of_cases", {"cases": cases, "shares": read_scores(spark, location, settings.slots, by_day=True)}
        ).toArrow()
    if not len(found):
        raise InputError(f"{location} has no row for any user and day that is tested. Check its user ids and days.")
    shares = np.full((len(days), len(settings.slots)), np.nan)
    shares[found["place"].to_numpy()] = to_matrix(found["probabilities"], len(settings.slots))
    return shares / shares.sum(axis=1, keepdims=True)
