"""An experiment's figures as a table and as an HTML page."""

from datetime import date

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pipeline.experiments.lift import METRICS
from pipeline.records import Json
from pipeline.reporting.page import REHEARSAL, Chapter, days_on_x_axis, legend_below, panels, render


def table(figures: Json) -> list[dict[str, str]]:
    return [
        {"arm": arm, "metric": metric.replace("_", " ")}
        | _lift_cells(found, "mean")
        | {"variance reduction": f"{found['variance_reduction']:.0%}"}
        for arm, metrics in figures["arms"].items()
        for metric, found in metrics.items()
        if found
    ]


def setup_table(figures: Json) -> list[dict[str, str]]:
    return [
        {
            "arm": arm,
            "users": " then ".join(f"{percent:g}%" for percent in setup["percents"]),
            "bundle": ", ".join(setup["bundles"]) or "-",
            "model": _settings(setup["model"] or {}) or "-",
            "quota": _settings(setup["quota"]) if setup["quota"] else "none: the mixing service's own logic",
        }
        for arm, setup in figures["setup"].items()
    ]


def heading(figures: Json) -> str:
    return f"Experiment {figures['experiment']} on {figures['feed']}{' (rehearsal)' if figures['rehearsal'] else ''}"


def split_summary(figures: Json) -> str:
    split = figures["sample_ratio"]
    if split["ok"]:
        return f"The split is as planned (p = {split['p_value']:.2g})."
    return f"The split is broken (p = {split['p_value']:.2g}), so distrust the lifts. Look for users lost from an arm."


def html_report(figures: Json) -> str:
    periods = [
        {"days": ", ".join(period["days"]), **{arm: f"{users:,}" for arm, users in period["users"].items()}}
        for period in figures["periods"]
    ]
    means = "Means are for a user and a day, except the share of users who click, which is for a period."
    slots = [
        {"arm": arm, "slot": slot} | _lift_cells(found, "clicks")
        for arm, by_slot in figures["by_slot"].items()
        for slot, found in by_slot.items()
        if found
    ]
    novelty = "The lift in clicks, with 95% intervals. One that fades was novelty."
    parts = [
        Chapter("The arms", "The first is the control.", setup_table(figures)),
        Chapter("Lift over the control", means, table(figures), _intervals(figures)),
        Chapter("Day by day", novelty, figure=_days(figures)),
        Chapter("By slot", "Clicks of a user on a day.", slots),
        Chapter("Users in each period", split_summary(figures), periods),
    ]
    lead = f"{figures['users']:,} users who clicked in the pre-period, {' to '.join(figures['pre_period'])}."
    return render(heading(figures), REHEARSAL + lead if figures["rehearsal"] else lead, parts)


def _lift_cells(lift: dict[str, float], what: str) -> dict[str, str]:
    means = {f"{side}'s {what}": f"{lift[side]:.4f}" for side in ("control", "arm")}
    return means | {"lift [95% interval]": "{lift:+.2%} [{low:+.2%}, {high:+.2%}]".format(**lift)}


def _settings(values: Json, within: str = "") -> str:
    spelled = (
        _settings(value, f"{within}{key}.") if isinstance(value, dict) else f"{within}{key} = {value}"
        for key, value in values.items()
    )
    return ", ".join(filter(None, spelled))


def _days(figures: Json) -> Figure:
    figure, [plot] = panels(["clicks"])
    for arm, by_day in figures["by_day"].items():
        days = list(map(date.fromisoformat, by_day))
        lifts = [found or {} for found in by_day.values()]
        lift, low, high = (np.array([one.get(key, np.nan) for one in lifts]) for key in ("lift", "low", "high"))
        plot.errorbar(np.array(days), lift, [lift - low, high - lift], fmt="o-", capsize=3, label=arm)
        days_on_x_axis(plot, days[0], days[-1])
    plot.axhline(0, color="black", linewidth=1)
    plot.yaxis.set_major_formatter(PercentFormatter(1))
    return legend_below(figure)


def _intervals(figures: Json) -> Figure:
    figure, axes = panels([metric.replace("_", " ") for metric in METRICS])
    arms = figures["arms"]
    for plot, metric in zip(axes, METRICS, strict=True):
        for place, metrics in enumerate(arms.values()):
            if found := metrics[metric]:
                plot.errorbar(place, found["lift"], found["high"] - found["lift"], fmt="o", capsize=4)
        plot.axhline(0, color="black", linewidth=1)
        plot.set(xticks=range(len(arms)), xticklabels=arms, xlim=(-0.7, len(arms) - 0.3))
        plot.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
