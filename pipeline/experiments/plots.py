"""An experiment's lifts over its days."""

from datetime import date

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pipeline.experiments.verdicts import spoken
from pipeline.records import Json
from pipeline.reporting.page import days_on_x_axis, legend_below, panels

_ARMS_APART = np.timedelta64(8 * 60, "m")  # from the first to the last, so that their bars do not hide each other


def so_far(figures: Json) -> Figure:
    """A panel for the metric that decides, and one for each guard."""
    deciding, guards = figures["criteria"]["metric"], figures["criteria"]["guards"]
    metrics = list(dict.fromkeys([deciding, *guards]))
    figure, axes = panels([f"{spoken(one)} ({'decides' if one == deciding else 'guard'})" for one in metrics])
    for plot, metric in zip(axes, metrics, strict=True):
        by_arm = {arm: by_metric[metric] for arm, by_metric in figures["so_far"].items()}
        _draw(plot, by_arm, as_band=True)
        if metric in guards:
            plot.axhline(-guards[metric] / 100, color="firebrick", linestyle="--", linewidth=1)
    return legend_below(figure)


def each_day(figures: Json) -> Figure:
    figure, [plot] = panels(["clicks"])
    _draw(plot, figures["by_day"], as_band=False)
    return legend_below(figure)


def _draw(plot: Axes, by_arm: Json, *, as_band: bool) -> None:
    for number, (arm, by_day) in enumerate(by_arm.items()):
        days = list(map(date.fromisoformat, by_day))
        lift, low, high = (np.array([one[key] for one in by_day.values()], float) for key in ("lift", "low", "high"))
        places = np.array(days, "datetime64[m]")
        if as_band and np.isfinite(lift).sum() > 1:
            plot.plot(places, lift, "o-", markersize=3, color=f"C{number}", label=arm)
            plot.fill_between(places, low, high, color=f"C{number}", alpha=0.15)
        else:
            places += _ARMS_APART * (number - (len(by_arm) - 1) / 2) / len(by_arm)
            plot.errorbar(places, lift, [lift - low, high - lift], fmt="o", capsize=3, color=f"C{number}", label=arm)
        days_on_x_axis(plot, days[0], days[-1])
    if all(one["reason"] for by_day in by_arm.values() for one in by_day.values()):
        plot.text(0.5, 0.75, "No interval: the table says why", ha="center", transform=plot.transAxes)
    plot.axhline(0, color="black", linewidth=1)
    plot.yaxis.set_major_formatter(PercentFormatter(1))
