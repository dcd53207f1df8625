"""An experiment's figures as a table and as an HTML page."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pipeline.experiments.lift import METRICS
from pipeline.reporting.page import Part, panels, render

Figures = dict[str, Any]


def table(figures: Figures) -> list[dict[str, str]]:
    return [
        {
            "arm": arm,
            "metric": metric.replace("_", " "),
            "control's mean": f"{found['control']:.4f}",
            "arm's mean": f"{found['arm']:.4f}",
            "lift [95% interval]": "{lift:+.2%} [{low:+.2%}, {high:+.2%}]".format(**found),
            "variance reduction": f"{found['variance_reduction']:.0%}",
        }
        for arm, metrics in figures["arms"].items()
        for metric, found in metrics.items()
        if found
    ]


def verdict_on_split(figures: Figures) -> str:
    split = figures["sample_ratio"]
    if split["ok"]:
        return f"The split is as planned (p = {split['p_value']:.2g})."
    return f"The split is broken (p = {split['p_value']:.2g}), so distrust the lifts. Look for users lost from an arm."


def html_report(figures: Figures) -> str:
    periods = [
        {"days": ", ".join(period["days"]), **{arm: f"{users:,}" for arm, users in period["users"].items()}}
        for period in figures["periods"]
    ]
    means = "Means are for a user and a day, except the share of users who click, which is for a period."
    parts = [
        Part("Lift over the control", means, table(figures), _intervals(figures)),
        Part("Users in each period", verdict_on_split(figures), periods),
    ]
    lead = f"{figures['users']:,} users who clicked in the pre-period, {' to '.join(figures['pre_period'])}."
    return render(f"Experiment {figures['experiment']}", lead, parts)


def _intervals(figures: Figures) -> Figure:
    figure, axes = panels([metric.replace("_", " ") for metric in METRICS])
    for plot, metric in zip(axes, METRICS, strict=True):
        for place, metrics in enumerate(figures["arms"].values()):
            if found := metrics[metric]:
                plot.errorbar(place, found["lift"], found["high"] - found["lift"], fmt="o", capsize=4)
        plot.axhline(0, color="black", linewidth=1)
        plot.set(
            xticks=range(len(figures["arms"])), xticklabels=figures["arms"], xlim=(-0.7, len(figures["arms"]) - 0.3)
        )
        plot.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
