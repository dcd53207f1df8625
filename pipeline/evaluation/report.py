"""The evaluation as one HTML page."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pipeline.evaluation import worth
from pipeline.evaluation.metrics import format_difference
from pipeline.evaluation.results import BASELINE, LENGTH_GROUPS, distinct, table
from pipeline.evaluation.rules import DailyRules
from pipeline.evaluation.trial import Trial
from pipeline.records import Json
from pipeline.reporting.page import Chapter, legend_below, panels, render

_CALIBRATION_BINS = 10
_MOST_BARS = 21  # of one predictor for one slot
_FAR_OFF = ("frequencies", "rollout_greedy", "rollout_sampled")  # they would flatten the differences that matter
_ABOUT_RESULTS = (
    "Cosine and hit rate should be high, and log loss and served distance low. Served distance is the part of the "
    "page that would have to change slot to match the day's mix. Brackets hold paired 95% intervals."
)
_ABOUT_GROUPS = (
    "The current bundle's log loss when its pages aim at clicks, and how other pages differ from those. Lower is "
    "better. A new user is one without a quota on that day, who gets the fallback."
)
_ABOUT_DISTRIBUTION = (
    "How often each count would be served. This and the served distance follow the rules that were live on "
    "each day or, where none were, the config's."
)


def html_report(figures: Json, trial: Trial, slots: list[str], rules: DailyRules, curves: dict[str, Json]) -> str:
    """The page. `curves` has the metrics of each bundle that was trained in epochs."""
    shown = distinct(figures)
    compared = {name: shown[name] for name in ("current", BASELINE) if name in shown}
    calibration = _calibration(trial, slots, compared)
    distribution = _distribution(trial, slots, rules, compared)
    parts = [
        Chapter("Results", _ABOUT_RESULTS, table(figures)),
        *_against_existing(figures),
        Chapter("Objective, context and new users", _ABOUT_GROUPS, worth.table(figures["groups"])),
        Chapter("Quality by history length", f"Differences from the {BASELINE} predictor.", figure=by_length(figures)),
        Chapter("Calibration", "Cases in tenths by predicted share. The diagonal is perfect.", figure=calibration),
        Chapter("Quota distribution", _ABOUT_DISTRIBUTION, rules_table(figures, slots), distribution),
    ]
    if curves:
        parts.append(Chapter("Training curves", "The training loss is that of both heads.", figure=_curves(curves)))
    for group, found in figures["predictors"][BASELINE]["by_length"].items():
        if found["cases"]:
            parts.append(Chapter(f"Histories of {group} clicks", f"{found['cases']:,} cases.", table(figures, group)))
    lead = f"{figures['cases']:,} user-days of {figures['users']:,} users. The current bundle is {figures['bundle']}."
    return render(f"Evaluation, {figures['from']} to {figures['to']}", lead, parts)


def rules_table(figures: Json, slots: list[str]) -> list[dict[str, str]]:
    def spelled(counts: list[int], no_rule: int) -> str:
        ruled = (f"{slot} {count}" for slot, count in zip(slots, counts, strict=True) if count != no_rule)
        return ", ".join(ruled) or "-"

    return [
        {
            "days": f"{one['from']} to {one['to']}",
            "rules": "as they were live" if one["source"] == "live" else "today's config, since none were live",
            "page": str(one["page_size"]),
            "floors": spelled(one["floors"], 0),
            "caps": spelled(one["caps"], one["page_size"]),
        }
        for one in figures["rules"]
    ]


def plot_differences(plot: Axes, places: Any, paired: list[Json], label: str | None = None) -> None:
    """Draw each paired difference with its interval. An empty one leaves a gap."""
    mean, low, high = (np.array([one.get(key, np.nan) for one in paired]) for key in ("difference", "low", "high"))
    plot.errorbar(places, mean, np.abs([mean - low, high - mean]), fmt="o", capsize=3, label=label)


def by_length(figures: Json) -> Figure:
    figure, axes = panels(["log loss (lower is better)", "cosine (higher is better)"])
    predictors = figures["predictors"]
    shown = distinct(figures)
    names = [name for name in shown if name not in (BASELINE, *_FAR_OFF)]
    for plot, metric in zip(axes, ("log_loss", "cosine"), strict=True):
        for number, name in enumerate(names):
            paired = [group[f"versus_{BASELINE}"].get(metric, {}) for group in predictors[name]["by_length"].values()]
            places = np.arange(len(paired)) + 0.1 * (number - (len(names) - 1) / 2)
            plot_differences(plot, places, paired, shown[name])
        plot.axhline(0, color="black", linewidth=1, label=shown[BASELINE])
        plot.set(xticks=range(len(LENGTH_GROUPS)), xticklabels=LENGTH_GROUPS, xlabel="clicks in the history")
    axes[0].set_ylabel(f"difference from {BASELINE}, 95% interval")
    return legend_below(figure)


def _calibration(trial: Trial, slots: list[str], compared: dict[str, str]) -> Figure:
    figure, axes = panels(slots)
    for slot, plot in enumerate(axes):
        for name, label in compared.items():
            predicted = trial.predicted[name][:, slot]
            bins = np.array_split(predicted.argsort(), min(_CALIBRATION_BINS, len(predicted)))
            true_means = [trial.true[own, slot].mean() for own in bins]
            plot.plot([predicted[own].mean() for own in bins], true_means, "o-", label=label)
        middle = predicted.mean()
        plot.axline((middle, middle), slope=1, color="grey", linewidth=1)
        plot.set(xlabel="predicted share", ylabel="true share")
    return legend_below(figure)


def _against_existing(figures: Json) -> list[Chapter]:
    if (found := figures.get("current_vs_existing")) is None:
        return []
    row = {metric.replace("_", " "): format_difference(paired) for metric, paired in found.items()}
    text = f"Ours less theirs, on the {figures['existing_coverage']:.0%} of returning users' cases that it covers."
    return [Chapter("Against the existing system", text, [row])]


def _distribution(trial: Trial, slots: list[str], rules: DailyRules, compared: dict[str, str]) -> Figure:
    figure, axes = panels(slots)
    possible = max(period.rules.page_size for period in rules.periods) + 1
    step = math.ceil(possible / _MOST_BARS)
    width = 0.8 * step / len(compared)
    for number, (name, label) in enumerate(compared.items()):
        shift = (step - 1) / 2 + width * (number - (len(compared) - 1) / 2)
        for plot, counts in zip(axes, rules.counts(trial.predicted[name], trial.day).T, strict=True):
            share = np.bincount(counts // step, minlength=math.ceil(possible / step)) / len(counts)
            plot.bar(step * np.arange(len(share)) + shift, share, width, label=label)
            plot.set(xlabel="count on the page", ylabel="cases")
            plot.locator_params("x", integer=True)
            plot.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return legend_below(figure)


def _curves(curves: dict[str, Json]) -> Figure:
    figure, axes = panels(["training loss", "validation loss"])
    for plot, kind in zip(axes, ("training", "validation"), strict=True):
        for name, metrics in curves.items():
            curve = metrics["curve"]
            plot.plot([epoch["epoch"] for epoch in curve], [epoch[kind] for epoch in curve], "o-", label=name)
        plot.set_xlabel("epoch")
        plot.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes[0].legend()
    return figure
