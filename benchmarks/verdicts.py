"""How often an experiment's verdict is false, and how often it finds a lift that is there.

python -m benchmarks.verdicts [FOLDER]     FOLDER has kuairand/ and complete_journey/. It takes about seven minutes
"""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import NormalDist

import numpy as np

from benchmarks.trials import Trial, Users, complete_journey, kuairand, points, simulated, sizing
from pipeline.experiments.lift import Comparison
from pipeline.experiments.reading import BETTER, CANNOT_TELL, Reading
from pipeline.experiments.totals import PRE_DAYS
from pipeline.records import Json
from pipeline.workdir.experiments import Criteria

SPLITS = 400
_USERS = 20_000
_SINGLE_LOOK = NormalDist().inv_cdf(0.975)
# A guard that accepts no loss is the easiest to break by chance.
GUARDED = Criteria(metric="seconds", guards={"clicks": 0, "users_who_click": 0})

Plant = Callable[[Users, np.ndarray, np.random.Generator], Users]  # takes each user's lift


def steady(days: int, *percents: float) -> np.ndarray:
    return np.tile(percents, (days, 1))


def ramp(days: int) -> np.ndarray:
    """1% for three days, 5% for four, and then 50%."""
    return np.array([1] * 3 + [5] * 4 + [50] * days)[:days, None]


def false_verdicts(users: Users, percents: np.ndarray, splits: int = SPLITS, *, crawler: bool = False) -> Json:
    """The share of A/A tests in which any arm ever has a verdict. With a `crawler`, user 0 is in the first arm."""
    days, arms = percents.shape
    trial = Trial(users.on(slice(-days - PRE_DAYS, -days)), users.on(slice(-days, None)), percents)
    comparisons = [Comparison(trial.rows, arm + 1) for arm in range(arms)]
    wrong, judged = np.zeros((splits, days), bool), np.zeros((splits, days), bool)
    for seed in range(splits):
        point = points(len(users), seed)
        point[0] *= not crawler
        totals = trial.totals(point)
        for comparison in comparisons:
            reading = Reading(totals, comparison, GUARDED, arms)
            wrong[seed] |= reading.verdicts() != CANNOT_TELL
            judged[seed] |= np.isfinite(reading.interval(GUARDED.metric).low)
    rates = {f"in_{read}_days": wrong[:, :read].any(axis=1).mean() for read in sorted({min(14, days), days})}
    return rates | {"days_with_an_interval": judged.mean()}


def with_a_crawler(users: Users, days: int) -> Users:
    """User 0 has no past, and clicks all day long in the last days."""
    clicks, seconds = users.clicks.copy(), users.seconds.copy()
    clicks[0], seconds[0] = 0, 0
    clicks[0, -days:], seconds[0, -days:] = 20_000, 86_000
    return Users(clicks, seconds)


def longer_visits(users: Users, lift: np.ndarray, rng: np.random.Generator) -> Users:
    clicks = np.floor(users.clicks * (1 + lift[:, None]) + rng.random(users.clicks.shape))
    return Users(clicks, users.seconds * (1 + lift[:, None]))


def more_visits(like: Users) -> Plant:
    """On some days, a user also has the visits that they have in `like`."""

    def plant(users: Users, lift: np.ndarray, rng: np.random.Generator) -> Users:
        again = rng.random(users.clicks.shape) < lift[:, None]
        extra = like.on(slice(again.shape[1]))
        return Users(users.clicks + again * extra.clicks, users.seconds + again * extra.seconds)

    return plant


def lifts_found(
    users: Users, start: int, criteria: Criteria, lift: float, plant: Plant = longer_visits, splits: int = SPLITS
) -> Json:
    """Size a test from the days before `start`, and run it as sized on the days after it."""
    sized = sizing(users.on(slice(max(start - 2 * PRE_DAYS, 0), start)), criteria)
    days = sized.days_for(lift)
    assert days, f"no length shows a lift of {lift}"
    share = sized.share_for(lift, days)
    assert share
    before, during = users.on(slice(max(start - PRE_DAYS, 0), start)), users.on(slice(start, start + days))
    assert during.clicks.shape[1] == days, f"the log lacks the {days} days that a lift of {lift} takes"
    found = []
    for reading in _planted(before, during, share, np.full(len(users), lift), plant, criteria, splits):
        estimate, low, high = reading.interval(criteria.metric)
        better = reading.verdicts() == BETTER
        width = (high[-1] - estimate.lift[-1]) / (_SINGLE_LOOK * estimate.error[-1])
        found.append([better[-1], better.any(), low[-1] <= lift <= high[-1], estimate.lift[-1], width])
    names = "found_on_the_day", "found_by_the_day", "covered", "measured_lift", "width_over_single_look"
    return {"lift": lift, "days": days, "share": share} | dict(zip(names, np.mean(found, axis=0), strict=True))


def lift_of_new_users(users: Users, splits: int = SPLITS) -> Json:
    """One in five of the control's new users never clicks. Those who do, click just as in the arm."""
    before, during = users.on(slice(-14 - PRE_DAYS, -14)), users.on(slice(-14, None))
    is_new = ~before.clicks.any(axis=1)

    def plant(users: Users, in_arm: np.ndarray, rng: np.random.Generator) -> Users:
        stays = (~is_new | (in_arm > 0) | (rng.random(len(users)) > 0.2))[:, None]
        return Users(users.clicks * stays, users.seconds * stays)

    found = {}
    for name, among in {"all": None, "new": is_new, "returning": ~is_new}.items():
        readings = _planted(before, during, 0.5, np.ones(len(users)), plant, Criteria(), splits, among)
        intervals = [reading.interval("clicks") for reading in readings]
        found[name] = {
            "found": np.mean([low[-1] > 0 for _, low, _ in intervals]),
            "measured_lift": np.mean([estimate.lift[-1] for estimate, _, _ in intervals]),
        }
    return found


def _planted(
    before: Users,
    during: Users,
    share: float,
    lift: np.ndarray,
    plant: Plant,
    criteria: Criteria,
    splits: int,
    among: np.ndarray | None = None,
) -> Iterator[Reading]:
    percents = steady(during.clicks.shape[1], 100 * share)
    rows = Trial(before, during, percents).rows
    comparison = Comparison(rows, 1)
    for seed in range(splits):
        point = points(len(before), seed)
        planted = plant(during, lift * rows[0].arm_of_point[point], np.random.default_rng(seed))
        yield Reading(Trial(before, planted, percents, among).totals(point), comparison, criteria, 1)


def _on_simulated_users() -> Iterator[tuple[str, Json]]:
    usual, pareto = (simulated(_USERS, PRE_DAYS + 60, pareto=pareto) for pareto in (False, True))
    for percent in (1, 5, 50):
        yield f"A/A, {percent}%", false_verdicts(usual, steady(60, percent))
        yield f"A/A, {percent}%, Pareto", false_verdicts(pareto, steady(60, percent))
        crawled = with_a_crawler(usual, 60)
        yield f"A/A, {percent}%, crawler", false_verdicts(crawled, steady(60, percent), crawler=True)
    yield "A/A, ramp", false_verdicts(usual, ramp(60))
    yield "A/A, three arms", false_verdicts(usual, steady(60, 5, 20, 20))
    again = more_visits(simulated(_USERS, PRE_DAYS + 60, draw=1).on(slice(56, None)))
    yield "clicks, longer visits", lifts_found(usual, 56, Criteria(), 0.07)
    yield "clicks, more visits", lifts_found(usual, 56, Criteria(), 0.1, again)
    yield "seconds, Pareto, guards", lifts_found(pareto, 56, GUARDED, 0.16)
    yield "clicks, from a week of log", lifts_found(usual, 7, Criteria(), 0.1)
    yield "new users", lift_of_new_users(simulated(5 * _USERS, PRE_DAYS + 14))


def _on_real_users(folder: Path) -> Iterator[tuple[str, Json]]:
    short, long = kuairand(folder), complete_journey(folder)
    # A week of KuaiRand is the pre-period. All of its 14 days leave none, so that every user is new.
    for name, users, days in [("KuaiRand", short, 7), ("KuaiRand", short, 14), ("Complete Journey", long, 60)]:
        for percent in (1, 5, 50):
            yield f"A/A, {percent}%, {name}", false_verdicts(users, steady(days, percent))
        yield f"A/A, ramp, {name}", false_verdicts(users, ramp(days))
    yield "clicks, KuaiRand", lifts_found(short, 7, Criteria(), 0.1)
    yield "clicks, Complete Journey", lifts_found(long, 300, Criteria(), 0.2)


if __name__ == "__main__":
    for cases in [_on_simulated_users(), *map(_on_real_users, map(Path, sys.argv[1:]))]:
        for name, figures in cases:
            rounded = json.loads(json.dumps(figures), parse_float=lambda number: round(float(number), 4))
            print(f"{name:32}{json.dumps(rounded)}", flush=True)
