"""The evaluation as one HTML page."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipeline.evaluation.results import BASELINE, LENGTH_GROUPS, Figures, table
from pipeline.evaluation.trial import Trial
from pipeline.quota.policy import Policy
from pipeline.reporting.page import Part, panels, render

_CALIBRATION_BINS = 10
_FAR_OFF = ("frequencies", "rollout_greedy", "rollout_sampled")  # they would flatten the differences that matter


def html_report(figures: Figures, trial: Trial, policy: Policy, curves: dict[str, dict[str, Any]]) -> str:
    """`curves` has the metrics of each bundle that was trained in epochs."""
    parts = [
        Part(
            "Results",
            "Cosine and hit rate should be high, and log loss and served distance low. Served distance is the "
            "part of the page that would have to change slot to match the day's mix. "
            "Brackets hold paired 95% intervals.",
            table(figures),
        ),
        Part("Quality by history length", f"Differences from the {BASELINE} predictor.", figure=by_length(figures)),
        Part(
            "Calibration",
            "Cases in tenths by predicted share. The diagonal is perfect.",
            figure=_calibration(trial, policy),
        ),
        Part("Quota distribution", "How often each count would be served.", figure=_distribution(trial, policy)),
    ]
    if curves:
        parts.append(Part("Training curves", "The training loss is the sum of both heads'.", figure=_curves(curves)))
    for group, found in figures["predictors"][BASELINE]["by_length"].items():
        if found["cases"]:
            parts.append(Part(f"Histories of {group} clicks", f"{found['cases']:,} cases.", table(figures, group)))
    lead = f"{figures['cases']:,} user-days of {figures['users']:,} users. The current bundle is {figures['bundle']}."
    return render(f"Evaluation, {figures['from']} to {figures['to']}", lead, parts)


def by_length(figures: Figures) -> Figure:
    figure, axes = panels(["log loss (lower is better)", "cosine (higher is better)"])
    predictors = figures["predictors"]
    names = [name for name in predictors if name not in (BASELINE, *_FAR_OFF, figures["serves"])]
    for plot, metric in zip(axes, ("log_loss", "cosine"), strict=True):
        for number, name in enumerate(names):
            paired = [group[f"versus_{BASELINE}"].get(metric, {}) for group in predictors[name]["by_length"].values()]
            mean, low, high = (
                np.array([one.get(key, np.nan) for one in paired]) for key in ("difference", "low", "high")
            )
            place = np.arange(len(paired)) + 0.1 * (number - (len(names) - 1) / 2)
            plot.errorbar(place, mean, np.abs([mean - low, high - mean]), fmt="o", capsize=3, label=name)
        plot.axhline(0, color="black", linewidth=1, label=BASELINE)
        plot.set(xticks=range(len(LENGTH_GROUPS)), xticklabels=LENGTH_GROUPS, xlabel="clicks in the history")
    axes[0].set_ylabel(f"difference from {BASELINE}, 95% interval")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def _calibration(trial: Trial, policy: Policy) -> Figure:
    figure, axes = panels(policy.slots)
    for slot, plot in enumerate(axes):
        for name in ("current", BASELINE):
            predicted = trial.predicted[name][:, slot]
            bins = np.array_split(predicted.argsort(), min(_CALIBRATION_BINS, len(predicted)))
            plot.plot(
                [predicted[own].mean() for own in bins],
                [trial.true[own, slot].mean() for own in bins],
                "o-",
                label=name,
            )
        middle = predicted.mean()
        plot.axline((middle, middle), slope=1, color="grey", linewidth=1)
        plot.set(xlabel="predicted share", ylabel="true share")
    axes[0].legend()
    return figure


def _distribution(trial: Trial, policy: Policy) -> Figure:
    figure, axes = panels(policy.slots)
    for shift, name in ((-0.2, "current"), (0.2, BASELINE)):
        for plot, counts in zip(axes, policy.round(trial.predicted[name])[1].T, strict=True):
            share = np.bincount(counts, minlength=policy.rules.page_size + 1) / len(counts)
            plot.bar(np.arange(len(share)) + shift, share, 0.4, label=name)
            plot.set(xlabel="count on the page", ylabel="share of cases")
        plot.locator_params("x", integer=True)
    axes[0].legend()
    return figure


def _curves(curves: dict[str, dict[str, Any]]) -> Figure:
    figure, axes = panels(["training loss", "validation loss"])
    for plot, kind in zip(axes, ("training", "validation"), strict=True):
        for name, metrics in curves.items():
            plot.plot(
                *zip(*((epoch["epoch"], epoch[kind]) for epoch in metrics["curve"]), strict=True), "o-", label=name
            )
        plot.set_xlabel("epoch")
        plot.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes[0].legend()
    return figure
