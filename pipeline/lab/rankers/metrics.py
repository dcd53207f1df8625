"""The quality of each list's ranking. Tied items share the places that they span, so input order never counts."""

import numpy as np
import pandas as pd

METRICS = ("auc", "mrr", "ndcg_5", "ndcg_10")


def list_metrics(owner: np.ndarray, clicked: np.ndarray, score: np.ndarray) -> pd.DataFrame:
    """The metrics of each list that has both a click and a skip, from each row's list, label and score."""
    by_list = pd.Series(score).groupby(owner)
    first, last = (by_list.rank(method=method, ascending=False).to_numpy(int) for method in ("min", "max"))
    places = np.arange(1, last.max(initial=0) + 1)

    def over_ties(worth: np.ndarray) -> np.ndarray:
        running = np.concatenate([[0], worth.cumsum()])
        return clicked * (running[last] - running[first - 1]) / (last - first + 1)

    discounts = {depth: (places <= depth) / np.log2(places + 1) for depth in (5, 10)}
    columns = {"clicks": clicked, "skips": ~clicked, "places": over_ties(places), "reciprocals": over_ties(1 / places)}
    columns |= {f"gain_{depth}": over_ties(discount) for depth, discount in discounts.items()}
    sums = pd.DataFrame(columns).groupby(owner).sum().query("clicks > 0 and skips > 0")
    skips_above_clicks = sums.places - sums.clicks * (sums.clicks + 1) / 2
    found = {"auc": 1 - skips_above_clicks / (sums.clicks * sums.skips), "mrr": sums.reciprocals / sums.clicks}
    for depth, discount in discounts.items():
        found[f"ndcg_{depth}"] = sums[f"gain_{depth}"] / discount.cumsum()[sums.clicks.to_numpy(int) - 1]
    return pd.DataFrame(found)


def recall(scores: np.ndarray, owner: np.ndarray, item: np.ndarray, depth: int) -> np.ndarray:
    """(lists,) the part of each list's clicks, given as `owner` and `item`, in the top of its (lists, items) scores."""
    own = scores[owner, item, None]
    above, tied = (scores[owner] > own).sum(axis=1), (scores[owner] == own).sum(axis=1)
    found = np.clip((depth - above) / tied, 0, 1) * np.isfinite(own[:, 0])
    return np.bincount(owner, found) / np.bincount(owner)
