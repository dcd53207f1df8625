"""A scorecard as tables, and as an HTML page with the days before it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pipeline.reporting.page import REHEARSAL, Chapter, days_on_x_axis, legend_below, panels, render
from pipeline.scorecard.figures import is_below_baseline
from pipeline.workdir.scorecards import Card, CardFigures, CardInContext

_MOST_SLOT_PANELS = 16
_LEAST_AXIS = 0.1  # of cosine or log loss, so that a difference that means nothing does not fill a plot
_REACHED = {False: "yes", True: "NO", None: "too few users to tell"}
_ABOUT_SHOWN = (
    "Each slot's part of the impressions, beside its part of the pages that were served to the same users. The slope "
    "is 1 if users who were served more of a slot were shown that much more, and 0 if it made no difference."
)


def table(card: Card) -> list[dict[str, str]]:
    """How each kind of page fitted, for all users together and, during an experiment, for each arm."""
    return [
        {
            "arm": name,
            "pages": kind,
            "cases": f"{figures.cases:,}",
            "cosine": _spell(pages.cosine, ".4f"),
            "log loss": _spell(pages.log_loss, ".4f"),
            "a slot at zero": _spell(figures.zero_slot_share if kind == "served" else None, ".1%"),
            "got the fallback": _spell(figures.fallback_share if kind == "served" else None, ".1%"),
        }
        for name, figures in _groups(card)
        for kind, pages in figures.fits.items()
    ]


def unit_table(card: Card) -> list[dict[str, str]]:
    groups = [(name, figures.log_loss_by_unit) for name, figures in _groups(card)]
    units = dict.fromkeys(unit for _, by_pages in groups for losses in by_pages.values() for unit in losses)
    return [
        {"arm": name, "pages": kind} | {f"log loss a {unit}": _spell(losses.get(unit), ".4f") for unit in units}
        for name, by_pages in groups
        for kind, losses in by_pages.items()
    ]


def slot_table(card: Card) -> list[dict[str, str]]:
    return [
        {"arm": name, "mix": what} | {f"{slot} share": _spell(mix.get(slot), ".1%") for slot in card.clicked_shares}
        for name, figures in _groups(card)
        for what, mix in (("served", figures.served_shares), ("clicked", figures.clicked_shares))
        if mix
    ]


def shown_table(card: Card) -> list[dict[str, str]]:
    return [
        {"arm": arm, "slot": slot, "served": f"{one.served:.1%}", "shown": f"{one.shown:.1%}"}
        | {"slope": _spell(one.slope, ".2f"), "reached the pages": _REACHED[one.ignored]}
        for arm, slots in (card.shown.arms if card.shown else {}).items()
        for slot, one in slots.items()
    ]


def summary(card: Card, days_below_baseline: int) -> str:
    return " ".join([_against_baseline(card, days_below_baseline), *_against_shown(card)])


def _against_shown(card: Card) -> list[str]:
    if card.shown is None:
        return []
    if card.shown.reason:
        return [f"What was shown cannot be judged. {card.shown.reason}"]
    faults = [
        f"The pages of {arm} did not follow the quotas of {', '.join(own)}." for arm, own in card.shown.ignored.items()
    ]
    return faults or ["No slot was clearly shown otherwise than it was served."]


def _against_baseline(card: Card, days_below_baseline: int) -> str:
    if "statistical" not in card.baselines:
        return "There is no baseline, since the workdir has no bundle. `feedquota train` makes one."
    worse = [name for name, figures in card.arms.items() if is_below_baseline(figures)] if len(card.arms) > 1 else []
    arms = f" Arms that were: {', '.join(worse)}." if worse else ""
    if not card.below_baseline:
        return f"On {card.day}, the served pages were not clearly worse than the statistical predictor's.{arms}"
    streak = f", for {days_below_baseline} days in a row" if days_below_baseline > 1 else ""
    return f"On {card.day}, the served pages were clearly worse than the statistical predictor's{streak}.{arms}"


def html_report(feed: str, standing: CardInContext, history: list[Card]) -> str:
    card = standing.card
    versions = [
        {
            "version": one.version,
            "from (UTC)": f"{one.start:%F %T}",
            "to (UTC)": f"{one.end:%F %T}",
            "scored": "no, it is missing" if one.version in card.missing_versions else "yes",
        }
        for one in card.versions
    ]
    left_out = ", ".join(f"{clicks:,} ({why.replace('_', ' ')})" for why, clicks in card.left_out.items()) or "none"
    parts = [
        Chapter(
            "The day",
            "A case is a user who clicked. Cosine should be high and log loss low. The baselines obey the same policy. "
            "Users can click only on what they are shown, which favours the pages they really got.",
            table(card),
        ),
        Chapter("For each click and second", "Each click is set against the page of its context.", unit_table(card)),
        Chapter("Fit, day by day", "Between the pages and the clicks.", figure=_fit(history)),
        Chapter(
            "Narrowing",
            f"Pages have {standing.narrowing:.1%} fewer effective slots than on the widest of the last 28 days, "
            "among users whose histories are equally long. The plot has all users.",
            figure=_narrowing(history),
        ),
        Chapter("Served and clicked", "Means of the users' mixes.", slot_table(card), _slots(history)),
        *([Chapter("Shown against served", _ABOUT_SHOWN, shown_table(card))] if shown_table(card) else []),
        Chapter("What was live", f"Clicks left out: {left_out}.", versions),
    ]
    title = f"Scorecard of {feed}, {card.day}"
    lead = summary(card, standing.days_below_baseline)
    return render(f"{title} (rehearsal)", REHEARSAL + lead, parts) if card.rehearsal else render(title, lead, parts)


def _groups(card: Card) -> list[tuple[str, CardFigures]]:
    return [("all", card), *(card.arms.items() if len(card.arms) > 1 else ())]


def _spell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _draw(plot: Axes, history: list[Card], values: list[float | None], label: str) -> None:
    plot.plot(np.array([card.day for card in history]), np.array(values, float), ".-", label=label)
    days_on_x_axis(plot, history[0].day, history[-1].day)


def _fit(history: list[Card]) -> Figure:
    figure, axes = panels(["cosine (higher is better)", "log loss (lower is better)"])
    for plot, metric in zip(axes, ("cosine", "log_loss"), strict=True):
        for pages in history[-1].fits:
            _draw(plot, history, [getattr(card.fits.get(pages), metric, None) for card in history], pages)
        low, high = plot.get_ylim()
        missing = max(_LEAST_AXIS - (high - low), 0)
        plot.set_ylim(low - missing / 2, high + missing / 2)
    return legend_below(figure)


def _narrowing(history: list[Card]) -> Figure:
    figure, (slots, zeros) = panels(["effective slots on a page", "users with a slot at zero"])
    arms = [name for name, figures in history[-1].arms.items() if figures.served_shares]
    for plot, metric in ((slots, "effective_slots"), (zeros, "zero_slot_share")):
        _draw(plot, history, [getattr(card, metric) for card in history], "all")
        for arm in arms if len(arms) > 1 else ():
            _draw(plot, history, [getattr(card.arms.get(arm), metric, None) for card in history], arm)
    slots.set_ylim(1, len(history[-1].served_shares) + 0.1)
    zeros.set_ylim(-0.02, 1.02)
    zeros.yaxis.set_major_formatter(PercentFormatter(1))
    return legend_below(figure)


def _slots(history: list[Card]) -> Figure:
    slots = list(history[-1].served_shares)[:_MOST_SLOT_PANELS]
    figure, axes = panels(slots)
    for plot, slot in zip(axes, slots, strict=True):
        _draw(plot, history, [card.served_shares.get(slot) for card in history], "served")
        _draw(plot, history, [card.clicked_shares.get(slot) for card in history], "clicked")
        plot.set_ylim(0, 1.15 * plot.get_ylim()[1])
        plot.yaxis.set_major_formatter(PercentFormatter(1))
    return legend_below(figure)
