"""From a trial to the figures that `evaluate` reports."""

from typing import Any

import numpy as np

from pipeline.evaluation import metrics
from pipeline.evaluation.trial import Trial
from pipeline.quota.likeness import cosine
from pipeline.quota.policy import Policy

BASELINE = "statistical"
METRICS = ("cosine", "log_loss", "served_distance", "hit_rate")
LENGTH_GROUPS = {"1-9": (1, 9), "10-49": (10, 49), "50-149": (50, 149), "150+": (150, np.inf)}

Figures = dict[str, Any]


def results(trial: Trial, policy: Policy) -> Figures:
    """Each predictor's means and its paired differences from the baseline, overall and by history length."""
    by_case: dict[tuple[str, str], np.ndarray] = {}
    for name, shares in trial.predicted.items():
        by_case[name, "cosine"] = cosine(shares, trial.true)
        by_case[name, "log_loss"] = metrics.log_loss(shares, trial.true)
        by_case[name, "served_distance"] = metrics.served_distance(policy.round(shares)[1], trial.true)
    by_user = {(name, "hit_rate"): hits.astype(float) for name, hits in trial.hits.items()}
    user = np.unique(trial.user_id, return_inverse=True)[1]

    def figures(shortest: float, longest: float) -> dict[str, Figures]:
        cases, held_out = (
            (shortest <= length) & (length <= longest) for length in (trial.length, trial.held_out_length)
        )
        found: dict[str, Figures] = {
            name: {"cases": int(cases.sum()), **dict.fromkeys(METRICS), f"versus_{BASELINE}": {}}
            for name in trial.predicted
        }
        _add_means(found, {key: values[cases] for key, values in by_case.items()}, user[cases])
        _add_means(found, {key: values[held_out] for key, values in by_user.items()}, np.flatnonzero(held_out))
        return found

    groups = {group: figures(*bounds) for group, bounds in LENGTH_GROUPS.items()}
    predictors = {
        name: overall | {"by_length": {group: found[name] for group, found in groups.items()}}
        for name, overall in figures(1, np.inf).items()
    }
    return {"cases": len(user), "users": int(user.max()) + 1, "predictors": predictors}


def _add_means(found: dict[str, Figures], values: dict[tuple[str, str], np.ndarray], user: np.ndarray) -> None:
    if not len(user):
        return
    differences = np.stack([own - values[BASELINE, metric] for (_, metric), own in values.items()], axis=1)
    intervals = metrics.mean_intervals(differences, user).tolist()
    for ((name, metric), own), difference, (low, high) in zip(values.items(), differences.T, intervals, strict=True):
        found[name][metric] = float(own.mean())
        found[name][f"versus_{BASELINE}"][metric] = {"difference": float(difference.mean()), "low": low, "high": high}


def table(figures: Figures, group: str | None = None) -> list[dict[str, str]]:
    """Rows for people to read."""
    rows = []
    for name, overall in figures["predictors"].items():
        found = overall["by_length"][group] if group else overall
        row = {"predictor": name}
        for metric in METRICS:
            row[metric.replace("_", " ")] = "-" if found[metric] is None else f"{found[metric]:.4f}"
        for metric in ("cosine", "log_loss"):
            paired = found[f"versus_{BASELINE}"].get(metric) if name != BASELINE else None
            row[f"{metric.replace('_', ' ')} vs {BASELINE}"] = metrics.spell_difference(paired)
        rows.append(row)
    return rows
