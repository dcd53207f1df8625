"""The shares that an existing system gave, and how ours compare with them."""

import numpy as np
import pyarrow as pa

from pipeline.columns import to_matrix
from pipeline.errors import InputError
from pipeline.evaluation.metrics import mean_intervals, paired_difference
from pipeline.evaluation.trial import Trial
from pipeline.feed import Feed
from pipeline.logs.score_files import read_scores
from pipeline.quota.similarity import cosine, log_loss
from pipeline.records import Json
from pipeline.spark import from_arrow, query, to_arrow


def shares_for_cases(feed: Feed, location: str, slots: list[str], user_ids: np.ndarray, days: np.ndarray) -> np.ndarray:
    """(cases, slots), NaN where `location` has no row. It has user_id, a column for each slot, and perhaps day."""
    with feed.spark(f"read {location}") as spark:
        cases = from_arrow(spark, pa.table({"place": np.arange(len(days)), "user_id": user_ids, "day": days}))
        given = read_scores(spark, location, slots, feed.settings.clicks, by_day=True)
        found = to_arrow(query("shares_of_cases", {"cases": cases, "shares": given}))
    if not len(found):
        raise InputError(f"{location} has no row for any user and day that is tested. Check its user ids and days.")
    shares = np.full((len(days), len(slots)), np.nan)
    shares[found["place"].to_numpy()] = to_matrix(found["probabilities"], len(slots))
    return shares / shares.sum(axis=1, keepdims=True)


def filled(existing: np.ndarray, stand_in: np.ndarray) -> tuple[np.ndarray, float]:
    """The shares with the stand-in's where they lack a case, and the part of the cases that they cover."""
    covered = ~np.isnan(existing).any(axis=1, keepdims=True)
    return np.where(covered, existing, stand_in), float(covered.mean())


def against_existing(trial: Trial, ours: np.ndarray, existing: np.ndarray) -> Json:
    """Our paired differences on the cases that the existing system covers. On the others it would lose by default."""
    covered = ~np.isnan(existing).any(axis=1)
    true, metrics = trial.true[covered], {"cosine": cosine, "log_loss": log_loss}
    differences = np.stack(
        [one(ours[covered], true) - one(existing[covered], true) for one in metrics.values()], axis=1
    )
    intervals = mean_intervals(differences, trial.user_id[covered]).tolist()
    return {
        name: paired_difference(own, *interval)
        for name, own, interval in zip(metrics, differences.T, intervals, strict=True)
    }
