"""What the probes of some days found, as figures, a table and an HTML page."""

import json
from datetime import date
from itertools import groupby, permutations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pipeline.cutoff import Cutoff, days_between, spell_days
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.probes.effects import CLICKS, SECONDS, Effect, effects_on, of_all_moves
from pipeline.probes.measure import measure_days
from pipeline.probes.weights import propose_weights
from pipeline.quota.settings import QuotaSettings
from pipeline.records import Json
from pipeline.reporting.page import REHEARSAL, Chapter, panels, render
from pipeline.workdir.probe_days import ProbeDay

MOST_DAYS = 366

_METRICS = {"clicks": CLICKS, "seconds": SECONDS}
_ABOUT_MOVES = (
    "What a day with one place moved does to a user's clicks and seconds, among users whose pages allow that move. "
    "Brackets hold 95% intervals, each for one move and one reading."
)
_ONE_DAY = "A probe sees one day, and not habits, so test any weights in an experiment."


def probes(feed: Feed, first: date, last: Cutoff, *, rehearsal: bool) -> Json:
    if not 0 <= (last.day - first).days < MOST_DAYS:
        raise InputError(
            f"--from {first} must be no later than --to {last.day}, and at most {MOST_DAYS} days are read."
        )
    days, left_out = measure_days(feed, days_between(first, last.day), rehearsal=rehearsal)
    notes = _left_out(left_out)
    if not days:
        way_out = "" if rehearsal else " If the rounds were run on a past log, pass --rehearsal."
        raise InputError(*notes, f"Set quota.probe, and choose days after the next round.{way_out}")
    figures = {"from": str(first), "to": str(last.day), "rehearsal": rehearsal, "notes": notes}
    figures |= findings(days, feed.settings.quota)
    name = f"probes_{'rehearsal_' if rehearsal else ''}{first}_{last.day}"
    return figures | {"report": feed.workdir.reports.save_page(name, _page(feed.settings.label, figures))}


def findings(days: list[ProbeDay], quota: QuotaSettings) -> Json:
    sums = [move for day in days for move in day.moves]
    effects = {metric: effects_on(worth, sums) for metric, worth in _METRICS.items()}

    def described(own: dict[str, Effect]) -> Json:
        return {"probes": round(own["clicks"].probes)} | {metric: one.describe() for metric, one in own.items()}

    slots = dict.fromkeys(slot for day in days for slot in day.places)
    weights, reason = _proposal(days, quota)
    return {
        "days": [str(day.day) for day in days],
        "moves": [
            {"from": loses, "to": gains}
            | described({metric: own.get((loses, gains), Effect()) for metric, own in effects.items()})
            for loses, gains in permutations(slots, 2)
        ],
        "cost": described({metric: of_all_moves(own.values()) for metric, own in effects.items()}),
        "weights": weights,
        "reason": reason,
    }


def _proposal(days: list[ProbeDay], quota: QuotaSettings) -> tuple[dict[str, float], str]:
    """From the probes of pages like the config's alone, or weights that were adopted would be proposed on top."""
    alike = [(day, move) for day in days for move in day.moves if move.aim == quota.aim]
    if not alike:
        return {}, "nobody was probed under the config's policy, objective and weights"
    return propose_weights(effects_on(quota.objective, [move for _, move in alike]), alike[-1][0].places, quota)


def table(figures: Json) -> list[dict[str, str]]:
    return [
        {"one place from": move["from"], "to": move["to"], "probes": f"{move['probes']:,}"}
        | {metric: _spelled(move[metric]) for metric in _METRICS}
        for move in figures["moves"]
    ]


def summary(figures: Json) -> list[str]:
    cost = figures["cost"]
    effects = "; ".join(f"{metric} {_spelled(cost[metric])}" for metric in _METRICS)
    weights = ", ".join(f"{json.dumps(name, ensure_ascii=False)} = {one:g}" for name, one in figures["weights"].items())
    advice = f"Try quota.weights = {{ {weights} }} in an arm" if weights else "No weights are proposed"
    return [
        *([REHEARSAL.strip()] if figures["rehearsal"] else []),
        f"{advice}: {figures['reason']}.",
        f"What probing cost: on the {cost['probes']:,} user-days with a probe, {effects}.",
        _ONE_DAY,
        *figures["notes"],
    ]


def _left_out(reasons: dict[date, str]) -> list[str]:
    runs = groupby(sorted(reasons), reasons.get)
    return [f"Left out, since {reason}: {spell_days(days)}." for reason, days in runs]


def _spelled(effect: Json) -> str:
    return (
        f"unknown ({effect['reason']})"
        if "reason" in effect
        else "{lift:+.1%} [{low:+.1%}, {high:+.1%}]".format(**effect)
    )


def _page(feed: str, figures: Json) -> str:
    title = f"Probes of {feed}, {figures['from']} to {figures['to']}{' (rehearsal)' if figures['rehearsal'] else ''}"
    chapter = Chapter("The price of a place", _ABOUT_MOVES, table(figures), _picture(figures["moves"]))
    return render(title, " ".join(summary(figures)), [chapter])


def _picture(moves: list[Json]) -> Figure | None:
    if not (moves := [move for move in moves if move["clicks"]["lift"] is not None]):
        return None
    figure, axes = panels(list(_METRICS))
    figure.set_figheight(min(1.2 + 0.28 * len(moves), 60))
    for plot, metric in zip(axes, _METRICS, strict=True):
        lift, high = (np.array([move[metric][key] for move in moves], float) for key in ("lift", "high"))
        plot.errorbar(lift, range(len(moves)), xerr=high - lift, fmt="o", capsize=3)
        plot.axvline(0, color="black", linewidth=1)
        plot.set(yticks=[], ylim=(len(moves) - 0.5, -0.5))
        plot.xaxis.set_major_formatter(PercentFormatter(1))
    axes[0].set_yticks(range(len(moves)), [f"{move['from']} to {move['to']}" for move in moves], parse_math=False)
    return figure
