"""A reading's lifts as JSON. One that cannot be given keeps its keys, and has a `reason`."""

import numpy as np

from feedquota_client.keys import POINTS
from pipeline.experiments.criteria import OBJECTIVE, OF_IMPRESSIONS, ONCE_A_PERIOD
from pipeline.experiments.lift import Comparison
from pipeline.experiments.reading import FEWEST_USERS, Reading
from pipeline.experiments.totals import Totals
from pipeline.records import Json
from pipeline.workdir.experiments import Criteria


def read_arms(totals: Totals, arms: list[str], criteria: Criteria) -> dict[str, Reading]:
    """The first of the `arms` is the control."""
    treated = enumerate(arms[1:], 1)
    return {arm: Reading(totals, Comparison(totals.rows, number), criteria, len(arms) - 1) for number, arm in treated}


def lifts_by_row(reading: Reading, metric: str, users: float) -> list[Json]:
    """The lift as it stood after each row. Means are for one of so many `users`, and for a day or a period."""
    estimate, low, high = reading.interval(metric)
    plain_error = reading.comparison.estimate(reading.totals.plain(metric)).error
    scale = POINTS / max(users, 1) * (reading.comparison.days_a_period if metric in ONCE_A_PERIOD else 1)
    means = {"control": estimate.control * scale, "arm": estimate.arm * scale}
    spread = {"lift": estimate.lift, "low": low, "high": high}
    spread["variance_reduction"] = 1 - (estimate.error / plain_error) ** 2

    def lift(row: int) -> Json:
        reason = _why_no_interval(reading, metric, row) if np.isnan(low[row]) else None
        known = means if reason else means | spread
        return without_lift(reason) | {key: float(own[row]) for key, own in known.items() if np.isfinite(own[row])}

    return list(map(lift, range(len(low))))


def latest_lift(reading: Reading, metric: str, users: float) -> Json:
    return lifts_by_row(reading, metric, users)[-1]


def without_lift(reason: str | None) -> Json:
    return dict.fromkeys(("control", "arm", "lift", "low", "high", "variance_reduction")) | {"reason": reason}


def missing(metric: str) -> str:
    """Why a metric is 0 for everybody."""
    if metric in OF_IMPRESSIONS:
        return "There are no impressions."
    return "No click has a duration." if metric in ("seconds", OBJECTIVE) else "There are no clicks."


def _why_no_interval(reading: Reading, metric: str, row: int) -> str:
    if not reading.comparison.days[row]:
        return "The arm and the control have had no whole day together."
    if reading.users[row] < FEWEST_USERS:
        return f"Too few users: the smaller side has about {int(reading.users[row])}, and needs {FEWEST_USERS}."
    if not reading.totals.plain(metric)[: row + 1].any():
        return missing(metric)
    if np.isnan(reading.interval(metric).estimate.lift[row]):
        return "The control has none."
    return "It is constant: nothing varies between users."
