"""From a trial to the figures that `evaluate` reports."""

from itertools import product

import numpy as np

from pipeline.evaluation import metrics
from pipeline.evaluation.rules import DailyRules
from pipeline.evaluation.trial import Trial
from pipeline.quota.similarity import cosine, log_loss
from pipeline.records import Json

BASELINE, CURRENT = "statistical", "current"
METRICS = ("cosine", "log_loss", "served_distance", "hit_rate")
LENGTH_GROUPS = {"1-9": (1, 9), "10-49": (10, 49), "50-149": (50, 149), "150+": (150, np.inf)}
_REFERENCES = (BASELINE, CURRENT)  # what every predictor is compared with
_HEADS = ("day", "counts", "next_click")  # of the current bundle


def results(trial: Trial, rules: DailyRules) -> Json:
    """Each predictor's means and its paired differences from the references, overall and by history length."""
    by_case: dict[tuple[str, str], np.ndarray] = {}
    for name, shares in trial.predicted.items():
        by_case[name, "cosine"] = cosine(shares, trial.true)
        by_case[name, "log_loss"] = log_loss(shares, trial.true)
        by_case[name, "served_distance"] = metrics.served_distance(rules.counts(shares, trial.day), trial.true)
    by_user = {(name, "hit_rate"): hits.astype(float) for name, hits in trial.hits.items()}
    user = np.unique(trial.user_id, return_inverse=True)[1]

    def figures(shortest: float, longest: float) -> dict[str, Json]:
        cases = (shortest <= trial.length) & (trial.length <= longest)
        held_out = (shortest <= trial.held_out_length) & (trial.held_out_length <= longest)
        found: dict[str, Json] = {
            name: {"cases": int(cases.sum()), **dict.fromkeys(METRICS), **{f"versus_{one}": {} for one in _REFERENCES}}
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


def distinct(figures: Json) -> dict[str, str]:
    """The predictors to show, each with its label. Those that give the same answers stand once."""
    twins: dict[str, list[str]] = {}
    for name, found in figures["predictors"].items():
        twins.setdefault(str([found[metric] for metric in METRICS]), []).append(name)
    groups = ([name for name in names if name not in _HEADS] or names for names in twins.values())
    return {BASELINE if BASELINE in names else names[0]: " = ".join(names) for names in groups}


def _add_means(found: dict[str, Json], values: dict[tuple[str, str], np.ndarray], user: np.ndarray) -> None:
    if not len(user):
        return
    for (name, metric), own in values.items():
        found[name][metric] = float(own.mean())
    pairs = list(product(values, _REFERENCES))
    differences = np.stack([values[name, metric] - values[other, metric] for (name, metric), other in pairs], axis=1)
    intervals = metrics.mean_intervals(differences, user).tolist()
    for ((name, metric), other), difference, interval in zip(pairs, differences.T, intervals, strict=True):
        found[name][f"versus_{other}"][metric] = metrics.paired_difference(difference, *interval)


def table(figures: Json, group: str | None = None) -> list[dict[str, str]]:
    rows = []
    for name, label in distinct(figures).items():
        overall = figures["predictors"][name]
        found = overall["by_length"][group] if group else overall
        row = {"predictor": label}
        for metric in METRICS:
            row[metric.replace("_", " ")] = "-" if found[metric] is None else f"{found[metric]:.4f}"
        for metric in ("cosine", "log_loss"):
            paired = found[f"versus_{BASELINE}"].get(metric) if name != BASELINE else None
            row[f"{metric.replace('_', ' ')} vs {BASELINE}"] = metrics.format_difference(paired)
        rows.append(row)
    return rows
