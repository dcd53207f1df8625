"""What an experiment's arms did to their users, from the click log and the ledger."""

from datetime import date

import numpy as np

from feedquota_client.keys import POINTS
from pipeline.cutoff import DAY, Cutoff, days_between
from pipeline.errors import InputError
from pipeline.experiments.breakdown import PointClicks
from pipeline.experiments.lift import METRICS, SPLIT_ALARM, PointTotals, lift, split_p_value, users_by_arm
from pipeline.experiments.report import html_report
from pipeline.experiments.setup import describe_arms
from pipeline.feed import Feed
from pipeline.records import Json
from pipeline.sequences.window import survey_log
from pipeline.spark import query, to_arrow
from pipeline.split import percent_of
from pipeline.workdir.timeline import Assignment, Timeline


def report(feed: Feed, name: str | None, cutoff: Cutoff, *, pre_days: int, rehearsal: bool = False) -> Json:
    swaps = list(feed.workdir.ledger.readable_swaps())
    name = name or next((pointer.experiment for pointer in swaps if pointer.experiment), "")
    timeline = Timeline(swaps, feed.settings.timezone, rehearsal=rehearsal)
    if (first := timeline.first_day_of(name)) is None:
        known = ", ".join(dict.fromkeys(filter(None, (pointer.experiment for pointer in swaps)))) or "none"
        named = f"named {name} " if name else ""
        raise InputError(f"No experiment {named}has been live. The record has: {known}.")
    # Only a damaged record of the experiment's own days could put users into the wrong arm.
    list(feed.workdir.ledger.swaps_during(cutoff.start_of(first), cutoff.instant))
    if not (periods := timeline.periods(name, days_between(first, cutoff.day))):
        raise InputError(
            f"{name} went live on {first}, and has no whole day up to {cutoff.day}. "
            "Wait for one or, if its rounds were run on a past log, pass --rehearsal."
        )
    before = days_between(first - DAY * pre_days, first - DAY)
    totals, clicks = _totals(feed, name, before, periods)
    if not totals.users.any():
        raise InputError(f"Nobody clicked from {before[0]} to {before[-1]}, before {name} began. Raise --pre-days.")

    pointers = [pointer for pointer in swaps if pointer.experiment == name]
    latest_arms = pointers[0].arms
    arms = [arm.name for arm in latest_arms]
    splits = [users_by_arm(totals, period, len(arms)) for period in periods]
    # The users in the log, and those in Redis: either can lose some of one arm.
    splits.append(([arm.users for arm in latest_arms], [percent_of(arm.points) for arm in latest_arms]))
    p_value = min(min(split_p_value(*split) for split in splits) * len(splits), 1)  # Bonferroni's correction
    lifts = {arm: {metric: lift(totals, arms.index(arm), metric) for metric in METRICS} for arm in arms[1:]}
    figures = {
        "experiment": name,
        "feed": feed.settings.label,
        "rehearsal": rehearsal,
        "setup": describe_arms(feed.artefacts, pointers),
        "pre_period": [str(before[0]), str(before[-1])],
        "users": int(totals.users.sum()),
        "periods": [
            {"days": list(map(str, period.days)), "users": dict(zip(arms, map(int, users), strict=True))}
            for period, (users, _) in zip(periods, splits, strict=False)
        ],
        "sample_ratio": {"ok": p_value >= SPLIT_ALARM, "p_value": p_value},
        "arms": lifts,
        "by_day": clicks.lift_by_day(totals, arms),
        "by_slot": clicks.lift_by_slot(totals, arms, feed.settings.policy(feed.settings.tokens)),
    }
    return figures | {"report": feed.workdir.reports.save_page(f"experiment_{name}", html_report(figures))}


def _totals(feed: Feed, name: str, before: list[date], periods: list[Assignment]) -> tuple[PointTotals, PointClicks]:
    period_of = {day: number for number, days in enumerate([before, *(one.days for one in periods)]) for day in days}
    days = days_between(before[0], max(period_of))
    survey = survey_log(feed, Cutoff.after(days[-1], feed.settings.timezone), days=len(days))
    first = before[-1] + DAY
    with feed.spark("sum the experiment's clicks"):
        clicks = survey.clicks_since(days[0])
        numbers = [period_of.get(day, -1) for day in days]
        users = query("user_periods", {"clicks": clicks}, first_day=days[0], periods=numbers)
        users = query("points", {"users": users}, salt=name)
        rows = to_arrow(query("point_totals", {"users": users}))
        by_token = to_arrow(query("point_clicks", {"clicks": clicks, "users": users}, first_day=first))
    sums = np.zeros((len(periods) + 1, POINTS, len(METRICS)))
    sums[rows["period"].to_numpy(), rows["point"].to_numpy()] = np.stack([rows[metric] for metric in METRICS], axis=1)
    return PointTotals(sums[0], sums[1:], periods), PointClicks(first, by_token)
