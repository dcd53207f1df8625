"""An experiment's metrics, which of them decide, and how they share the chance of a false verdict."""

from collections.abc import Mapping

import numpy as np

from pipeline.config import Settings
from pipeline.config.arms import ArmSettings
from pipeline.errors import InputError
from pipeline.quota.settings import Objective
from pipeline.split import CONTROL
from pipeline.workdir.experiments import Criteria

OF_CLICKS = ("clicks", "seconds", "days_with_a_click", "users_who_click")
OF_IMPRESSIONS = ("days_with_a_visit", "users_who_visit")
ONCE_A_PERIOD = ("users_who_click", "users_who_visit")  # the others add up day by day
OBJECTIVE = "objective"

ALPHA = 0.05  # the chance of any false verdict, over all arms, guards and days
_GUARDS_PART = 0.2


def choose_criteria(settings: Settings, metric: str | None, guards: Mapping[str, float]) -> Criteria:
    control = settings.for_arm(f"arms.{CONTROL}", settings.arms.get(CONTROL, ArmSettings()))
    objective = control.quota.objective
    known = metrics_of(objective, with_visits=bool(settings.impressions.source))

    def checked(name: str, flag: str) -> str:
        name = _name_of(objective) if name == OBJECTIVE else name
        if name in OF_IMPRESSIONS and name not in known:
            raise InputError(f"{flag} {name} needs a log of what was shown. Name one under [impressions].")
        if name not in known:
            raise InputError(f'{flag}: there is no metric "{name}". Choose from: {", ".join(known)}.')
        return name

    deciding = checked(metric or OBJECTIVE, "--metric")
    if deciding in ONCE_A_PERIOD:
        daily = deciding.replace("users_who_", "days_with_a_")
        raise InputError(f"{deciding} levels off as the days pass, so it can be only a guard. Decide by {daily}.")
    if too_large := [name for name, percent in guards.items() if percent >= 100]:
        raise InputError(f"--guard {too_large[0]} could never be broken. Give the acceptable loss, under 100 percent.")
    losses = {checked(name, "--guard"): percent for name, percent in guards.items()}
    return Criteria(metric=deciding, objective=objective, guards=losses)


def metrics_of(objective: Objective, *, with_visits: bool) -> list[str]:
    metrics = [_name_of(objective), *OF_CLICKS, *(OF_IMPRESSIONS if with_visits else ())]
    return list(dict.fromkeys(metrics))


def values_of(metric: str, sums: Mapping[str, np.ndarray], objective: Objective) -> np.ndarray:
    if metric != OBJECTIVE:
        return sums[metric]
    # Without durations it would pass for a count of clicks.
    return (objective.clicks * sums["clicks"] + objective.minutes * sums["seconds"] / 60) * sums["seconds"].any()


def alpha_of(metric: str, criteria: Criteria, arms: int) -> float:
    """The chance that this metric's interval ever misses, in one of so many arms beside the control (Bonferroni)."""
    guards = criteria.guards.keys() - {criteria.metric}
    if metric in guards:
        return 2 * _GUARDS_PART / len(guards) * ALPHA / arms  # only a miss on one side breaks a guard
    return (1 - _GUARDS_PART if guards else 1) * ALPHA / arms


def _name_of(objective: Objective) -> str:
    if objective.clicks and objective.minutes:
        return OBJECTIVE
    return "clicks" if objective.clicks else "seconds"
