"""Judges the current bundle for each click and each second, for returning and new users, with and without context."""

from collections.abc import Iterator

import numpy as np

from pipeline.config import Settings
from pipeline.evaluation.metrics import format_difference, mean_intervals
from pipeline.quota.context import Context
from pipeline.quota.durations import Durations
from pipeline.quota.policy import Policy
from pipeline.quota.settings import Objective, QuotaSettings
from pipeline.quota.similarity import loss_of_clicks
from pipeline.records import Json
from pipeline.training.context_clicks import ContextClicks
from pipeline.training.forecasts import Forecast

REFERENCE = "clicks"  # the pages that all others are compared with


def by_group(
    clicks: ContextClicks, forecast: Forecast, contexts: list[Context], durations: Durations, settings: Settings
) -> Json:
    """For each group with clicks, the log loss of each kind of page for each unit."""
    pages = _pages(clicks, forecast, contexts, durations, settings)
    losses = {name: loss_of_clicks(shares, clicks.kind) for name, shares in pages}
    groups = {"returning": ~forecast.is_new, "new": forecast.is_new}
    return {
        group: _figures(clicks.where(rows), {name: own[rows] for name, own in losses.items()}, settings.quota.objective)
        for group, rows in groups.items()
        if rows.any()
    }


def table(groups: Json) -> list[dict[str, str]]:
    units = dict.fromkeys(unit for found in groups.values() for unit in found["pages"][REFERENCE]["log_loss"])

    def cell(pages: str, figures: Json, unit: str) -> str:
        if unit not in figures["log_loss"]:
            return "-"
        if pages == REFERENCE:
            return f"{figures['log_loss'][unit]:.4f}"
        return format_difference(figures[f"versus_{REFERENCE}"][unit])

    return [
        {"users": f"{found['users']:,} {group}", "pages for": pages}
        | {f"log loss a {unit}": cell(pages, figures, unit) for unit in units}
        for group, found in groups.items()
        for pages, figures in found["pages"].items()
    ]


def _pages(
    clicks: ContextClicks, forecast: Forecast, contexts: list[Context], durations: Durations, settings: Settings
) -> Iterator[tuple[str, np.ndarray]]:
    objectives = {REFERENCE: Objective()}
    if durations.means:
        objectives["minutes"] = Objective(clicks=0, minutes=1)
    if settings.quota.objective.clicks and settings.quota.objective.minutes:
        objectives["the objective"] = settings.quota.objective
    for name, objective in objectives.items():
        policy = Policy(forecast.tokens, settings.modalities, QuotaSettings(objective=objective)).aimed({}, durations)
        yield name, (shares := forecast.shares(policy))
        if contexts:
            yield f"{name}, in context", clicks.in_context(shares, forecast.is_new, contexts, settings.slots)


def _figures(clicks: ContextClicks, losses: dict[str, np.ndarray], objective: Objective) -> Json:
    visit = clicks.visit
    units = {"user-day": clicks.clicks / np.bincount(visit, clicks.clicks)[visit]} | clicks.units(objective)
    pages: Json = {name: {"log_loss": {}, f"versus_{REFERENCE}": {}} for name in losses}
    differences = np.stack([own - losses[REFERENCE] for own in losses.values()], axis=1)
    for unit, weights in units.items():
        if not weights.any():  # the log has no durations
            continue
        means = np.average(differences, axis=0, weights=weights).tolist()
        intervals = mean_intervals(differences, clicks.user_id, weights).tolist()
        for name, mean, (low, high) in zip(losses, means, intervals, strict=True):
            pages[name]["log_loss"][unit] = float(np.average(losses[name], weights=weights))
            pages[name][f"versus_{REFERENCE}"][unit] = {"difference": mean, "low": low, "high": high}
    sizes = {"users": len(set(clicks.user_id)), "cases": int(visit.max()) + 1}
    return sizes | {"clicks": round(clicks.clicks.sum()), "seconds": round(clicks.seconds.sum()), "pages": pages}
