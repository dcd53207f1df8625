"""From users who are held in memory to a sentence."""

import numpy as np
import pytest

from benchmarks.trials import Trial, Users, points
from benchmarks.verdicts import steady
from pipeline.experiments.caps import Cap
from pipeline.experiments.criteria import OF_CLICKS
from pipeline.experiments.figures import latest_lift, read_arms
from pipeline.experiments.noise import Noise
from pipeline.experiments.verdicts import verdict_of
from pipeline.quota.settings import Objective
from pipeline.workdir.experiments import Criteria

USERS, PRE_DAYS = 4000, 7
POINT = points(USERS, seed=0)
IN_ARM = (POINT < 5000)[:, None]


def clicking(days=7, *, clicks=1.0, seconds=1.0):
    """Steady habits, which the arm's users multiply by so much after the pre-period."""
    rng = np.random.default_rng(0)
    habit, is_treated = rng.gamma(2, 2, (USERS, 1)), IN_ARM & (np.arange(PRE_DAYS + days) >= PRE_DAYS)
    counts = rng.poisson(habit * np.where(is_treated, clicks, 1))
    return Users(counts, rng.gamma(counts, 30) * np.where(is_treated, seconds, 1))


def judged(users, *, percent=50, split_is_ok=True, **criteria):
    criteria, during = Criteria(**criteria), users.on(slice(PRE_DAYS, None))
    trial = Trial(users.on(slice(PRE_DAYS)), during, steady(during.clicks.shape[1], percent))
    totals = trial.totals(POINT)
    reading = read_arms(totals, ["control", "b"], criteria)["b"]
    lifts = {metric: latest_lift(reading, metric, USERS) for metric in OF_CLICKS}
    noise = Noise(totals.during, criteria.metric, criteria.objective)
    return verdict_of("b", reading, lifts, noise, PRE_DAYS, split_is_ok=split_is_ok) | {"lifts": lifts}


@pytest.mark.parametrize(
    ("arm", "criteria", "verdict", "words"),
    [
        ({"clicks": 1.1}, {}, "better", "b is better than the control: clicks +"),
        ({"clicks": 0.9}, {}, "worse", "b is worse than the control: clicks -"),
        ({"clicks": 0}, {}, "worse", "[-100.00%, -"),
        ({"seconds": 1.2}, {}, "cannot_tell", "Cannot tell yet about b: clicks"),
        ({"seconds": 1.2}, {"metric": "seconds"}, "better", "seconds +"),
        ({"clicks": 1.1, "seconds": 0.7}, {"guards": {"seconds": 5}}, "guard_broken", "is a loss of over 5%."),
        ({"clicks": 1.1, "seconds": 0.85}, {"guards": {"seconds": 5}}, "better", "5% in seconds is not ruled out."),
        ({"clicks": 1.1}, {"guards": {"seconds": 5}}, "better", "and its guards hold."),
    ],
)
def test_the_verdict_goes_by_the_chosen_metric_and_the_guards(arm, criteria, verdict, words):
    found = judged(clicking(**arm), **criteria)
    assert found["verdict"] == verdict
    assert words in found["sentence"]


def test_a_guard_can_break_on_the_first_day_but_better_takes_two():
    assert judged(clicking(1, clicks=0.5), guards={"clicks": 10})["verdict"] == "guard_broken"
    first_day = judged(clicking(1, clicks=2))
    assert "one day is too few, and a change of that size would take about 1 more day " in first_day["sentence"]
    assert judged(clicking(2, clicks=2))["verdict"] == "better"


def test_a_broken_split_has_no_winner():
    found = judged(clicking(clicks=2), split_is_ok=False)
    assert found["verdict"] == "cannot_tell"
    assert "split is broken" in found["sentence"]


def test_after_the_days_that_it_asks_for_the_interval_is_as_narrow_as_the_lift_was_large():
    def after(days, seconds):
        return judged(clicking(40, seconds=seconds).on(slice(PRE_DAYS + days)), metric="seconds")

    by_chance = after(3, 1)["lifts"]["seconds"]
    too_small = 1 - by_chance["lift"] + 0.75 * (by_chance["high"] - by_chance["lift"])
    early = after(3, too_small)
    assert 2 <= early["more_days"] <= 30
    assert f"about {early['more_days']} more days" in early["sentence"]
    late = after(3 + early["more_days"], too_small)["lifts"]["seconds"]
    assert late["high"] - late["lift"] == pytest.approx(early["lifts"]["seconds"]["lift"], rel=0.1)


@pytest.mark.parametrize("user", [IN_ARM.argmin(), IN_ARM.argmax()], ids=["control", "arm"])
def test_a_stuck_timer_hardly_moves_the_lift(user):
    users = clicking()
    stuck = users.seconds.copy()
    stuck[user, -1] = 7_000_000
    sound, found = (judged(Users(users.clicks, own))["lifts"]["seconds"] for own in (users.seconds, stuck))
    assert found["lift"] == pytest.approx(sound["lift"], abs=0.002)
    assert found["low"] < 0 < found["high"]


@pytest.mark.parametrize(
    ("change", "percent", "reason"),
    [
        (lambda users: users, 1, "Too few users: the smaller side has about 39, and needs 50."),
        (lambda users: users, 100, "The arm and the control have had no whole day together."),
        (lambda users: Users(users.clicks, 0 * users.seconds), 50, "No click has a duration."),
        (lambda users: Users(users.clicks, 0 * users.seconds + 9), 50, "It is constant: nothing varies between users."),
    ],
)
def test_too_little_to_go_by_gives_a_reason_and_no_verdict(change, percent, reason):
    found = judged(change(clicking(seconds=0.1)), percent=percent, metric="seconds", guards={"seconds": 0})
    assert found["verdict"] == "cannot_tell"
    assert reason[1:-1] in found["sentence"]
    assert found["lifts"]["seconds"]["reason"] == reason
    assert found["lifts"]["seconds"]["low"] is None


@pytest.mark.parametrize(
    ("values", "users", "cap"),
    [
        ([1, 2, 3, 900], [900, 90, 9, 1], Cap(limit=2, users_over=10, total=1100, total_below=900)),
        ([900, 5, 4], [1, 1, 1], Cap(limit=5, users_over=1, total=14, total_below=4)),
        ([7], [1], Cap(limit=7, users_over=0, total=7, total_below=0)),
        ([], [], Cap()),
    ],
)
def test_the_cap_cuts_one_user_in_a_hundred_and_the_largest_of_a_few(values, users, cap):
    assert Cap.of(np.array(values), np.array(users)) == cap


def test_the_noise_of_steady_habits_is_that_of_the_days_and_of_the_pre_period():
    rng = np.random.default_rng(0)
    clicks = 100 + 20 * rng.standard_normal(10_000) + 10 * rng.standard_normal((12, 10_000))
    clicks[5] = 0  # a day without a log
    noise = Noise({"clicks": clicks}, "clicks", Objective())
    unknown_habit = 1 / (1 / 0.2**2 + 28 / 0.1**2)
    assert noise.variance(14, 28) == pytest.approx(0.1**2 / 14 + unknown_habit, rel=0.1)
    assert noise.variance(14, 0) == pytest.approx(0.1**2 / 14 + 0.2**2, rel=0.05)
