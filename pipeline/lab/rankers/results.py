"""The rankers' figures on the lists of the test days."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import pandas as pd

from pipeline.evaluation.metrics import compare, format_difference
from pipeline.lab.impressions.log import ImpressionLog
from pipeline.lab.rankers.metrics import METRICS, list_metrics, recall
from pipeline.records import Json

BASELINE = "popularity"
RECALL = "recall_50"

_RECALL_DEPTH = 50
_MOST_RETRIEVALS = 10_000
_SCORES_AT_ONCE = 2_000_000


class Ranker(Protocol):
    """What every ranker offers. Each is made for one log, and sees only what came before a list's start."""

    retrieves: bool

    def score(self, lists: np.ndarray) -> np.ndarray:
        """(rows,) for the items of the lists, in the order of `log.rows_of(lists)`."""

    def score_catalogue(self, lists: np.ndarray) -> np.ndarray:
        """(lists, items). Only for one that `retrieves`."""


def ranker_results(log: ImpressionLog, rankers: Mapping[str, Ranker], lists: np.ndarray) -> Json:
    owner = np.repeat(lists, log.sizes[lists])
    rows = log.rows_of(lists)
    clicked = log.clicked[rows]
    scores = {name: ranker.score(lists) for name, ranker in rankers.items()}

    def figures(kept: np.ndarray) -> tuple[int, Json]:
        found = {name: list_metrics(owner[kept], clicked[kept], own[kept]) for name, own in scores.items()}
        return len(found[BASELINE]), compare(found, log.user[found[BASELINE].index], BASELINE)

    # A cold item has had no click before the test. Its clicks are judged against all that was skipped beside them.
    is_warm = np.isin(log.item[rows], log.clicks.token[log.clicks.time < log.start[lists].min()])
    judged, overall = figures(np.ones(len(rows), bool))
    cold_lists, cold = figures(~(is_warm & clicked))
    retrieved = _retrieval(log, {name: ranker for name, ranker in rankers.items() if ranker.retrieves}, lists)
    return {
        "lists": judged,
        "lists_skipped": len(lists) - judged,
        "cold_lists": cold_lists,
        "rankers": {name: overall[name] | {"cold": cold[name], "retrieval": retrieved.get(name)} for name in rankers},
    }


def _retrieval(log: ImpressionLog, rankers: Mapping[str, Ranker], lists: np.ndarray) -> Json:
    """Each ranker's recall among all items that had been published by each list's start."""
    lists = lists[log.click_counts[lists] > 0]
    lists = lists[:: len(lists) // _MOST_RETRIEVALS + 1]
    found: dict[str, list[float]] = {name: [] for name in rankers}
    step = _SCORES_AT_ONCE // len(log.items) + 1
    for some in (lists[first : first + step] for first in range(0, len(lists), step)):
        exists = log.published <= log.start[some, None]
        owner = np.repeat(np.arange(len(some)), log.click_counts[some])
        rows = log.rows_of(some)
        item = log.item[rows[log.clicked[rows]]]
        for name, ranker in rankers.items():
            scores = np.where(exists, ranker.score_catalogue(some), -np.inf)
            found[name] += recall(scores, owner, item, _RECALL_DEPTH).tolist()
    return compare({name: pd.DataFrame({RECALL: own}) for name, own in found.items()}, log.user[lists], BASELINE)


def ranker_table(figures: Json, part: str | None = None) -> list[dict[str, str]]:
    """Rows for people to read. `part` is "cold" or "retrieval"."""
    metrics = (RECALL,) if part == "retrieval" else METRICS
    main, heading = metrics[0], metrics[0].replace("_", "@")
    rows = []
    for name, overall in figures["rankers"].items():
        found = overall[part] if part else overall
        if found and found[main] is not None:
            row = {"ranker": name} | {metric.replace("_", "@"): f"{found[metric]:.4f}" for metric in metrics}
            row[heading] += " [{:.4f}, {:.4f}]".format(*found["intervals"][main])
            paired = found[f"versus_{BASELINE}"][main] if name != BASELINE else None
            rows.append(row | {f"{heading} vs {BASELINE}": format_difference(paired)})
    return rows
