import numpy as np
import pytest
from scipy.optimize import minimize

from feedquota_client.rounding import project, round_counts
from pipeline.errors import Refused
from pipeline.quota.policy import Policy
from pipeline.quota.settings import Modality, QuotaSettings
from pipeline.quota.targets import meet_targets
from pipeline.quota.traffic import Traffic

SLOTS = ["a", "b", "c", "d"]
RNG = np.random.default_rng(0)
SHARES, ACTIVITY = RNG.dirichlet([1, 4, 3, 2], 2000), RNG.integers(1, 50, 2000)
TRAFFIC = Traffic(ACTIVITY)


def policy(**quota):
    return Policy(SLOTS, {slot: Modality(slot=slot) for slot in SLOTS}, QuotaSettings(**quota))


def served(solved):
    """By the reader's own rounding, one user at a time."""
    is_sampled, rules = solved.settings.rounding == "sampled", solved.rules
    rounded, bounds = (project, rules.mean_bounds(10)) if is_sampled else (round_counts, rules.bounds(10))
    pages = np.array([rounded(shares, 10, *bounds) for shares in solved.published(SHARES).tolist()])
    return np.average(pages / pages[0].sum(), axis=0, weights=ACTIVITY)


@pytest.mark.parametrize("rounding", ["closest", "sampled"])
def test_several_targets_hold_for_the_counts_served_and_one_that_is_slack_moves_nothing(rounding):
    targets = {"a": {"min": 0.2}, "b": {"max": 0.3}, "c": {"min": 0.1, "max": 0.6}, "d": {"min": 0.25}}
    solved = meet_targets(policy(rounding=rounding, targets=targets, floors={"d": 1}, caps={"a": 3}), SHARES, TRAFFIC)
    a, b, _, d = served(solved)
    assert 0.2 <= a < 0.205
    assert 0.295 < b <= 0.3
    assert 0.25 <= d < 0.255
    assert solved.multipliers["c"] == 1


def test_no_other_shares_meet_the_target_with_less_kl_divergence():
    shares, activity = SHARES[:5], ACTIVITY[:5] / ACTIVITY[:5].sum()
    ours = meet_targets(policy(targets={"a": {"min": 0.3}}), shares, Traffic(activity)).published(shares) / 1e4
    constraints = [
        {"type": "eq", "fun": lambda moved: moved.reshape(5, 4).sum(axis=1) - 1},
        {"type": "eq", "fun": lambda moved: activity @ (moved.reshape(5, 4) - ours)[:, 0]},
    ]
    best = minimize(
        lambda moved: activity @ (moved * np.log(moved / shares.ravel())).reshape(5, 4).sum(axis=1),
        np.full(20, 0.25),
        bounds=[(1e-6, 1)] * 20,
        constraints=constraints,
        tol=1e-12,
    )
    assert ours.ravel() == pytest.approx(best.x, abs=2e-3)


def test_a_target_that_a_cap_only_just_allows_is_met():
    assert served(meet_targets(policy(targets={"b": {"min": 0.2}}, caps={"b": 2}), SHARES, TRAFFIC))[
        1
    ] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("quota", "reason"),
    [
        ({"targets": {"e": {"min": 0.1}}}, "not a slot"),
        ({"targets": {"a": {"min": 0.3}}, "caps": {"a": 2}}, "ask for 0.3 of the page, but its max and cap allow 0.2"),
        ({"targets": {"a": {"min": 0.7}}, "floors": {"b": 4}}, "add up to 1.1"),
        ({"targets": {slot: {"max": 0.2} for slot in SLOTS}}, "fill only 0.8"),
    ],
)
def test_targets_that_no_users_could_meet_are_refused_with_the_config(quota, reason):
    with pytest.raises(ValueError, match=reason):
        QuotaSettings(**quota).rules(SLOTS)


@pytest.mark.parametrize(
    ("shares", "reason"), [([0, 0.5, 0.5, 0], "cannot lift a share of zero"), ([0.25] * 4, "whole counts")]
)
def test_targets_that_these_users_cannot_meet_are_refused_with_the_reason(shares, reason):
    narrow = policy(rounding="closest", targets={"a": {"min": 0.33, "max": 0.37}})
    with pytest.raises(Refused, match=reason):
        meet_targets(narrow, np.array([shares]), Traffic(np.ones(1)))


@pytest.mark.parametrize("bots", [1, 105, 200])
@pytest.mark.parametrize(
    ("target", "theirs"), [({"min": 0.2}, [0.97, 0.01, 0.01, 0.01]), ({"max": 0.05}, [0, 1, 0, 0])], ids=["min", "max"]
)
def test_bots_cannot_meet_a_target_for_everybody_else(bots, target, theirs):
    shares = np.vstack([SHARES, np.tile(theirs, (bots, 1))])
    traffic = Traffic(np.concatenate([ACTIVITY, np.full(bots, 100_000)]))
    [goal] = target.values()
    assert served(meet_targets(policy(targets={"a": target}), shares, traffic))[0] == pytest.approx(goal, rel=0.06)


def test_the_busiest_are_a_tenth_of_the_users_and_not_of_a_sample_that_favours_them():
    pages = np.array([[0.1, 0.9]] * 10 + [[1, 0]] * 50)
    users, clicks = np.repeat([95.0, 1], [10, 50]), np.repeat([2, 200], [10, 50])
    assert Traffic(users * clicks, users).shares(pages) == pytest.approx([0.105, 0.895])


def test_in_a_small_feed_the_busiest_may_differ_by_as_much_as_chance():
    pages, clicks = np.array([[0.1, 0.9], [0.5, 0.5]] * 9 + [[0.5, 0.5]] * 2), np.repeat([1, 4], [18, 2])
    assert Traffic(clicks).shares(pages) == pytest.approx(np.average(pages, axis=0, weights=clicks))


def test_many_users_who_tie_are_not_the_busiest_tenth():
    pages = np.array([[0.1, 0.9]] * 60 + [[0.3, 0.7]] * 40)
    assert Traffic(np.repeat([1, 2], [60, 40])).shares(pages)[0] == pytest.approx((6 + 24) / 140)


def test_busy_users_with_ordinary_tastes_count_in_full():
    assert TRAFFIC.shares(SHARES) == pytest.approx(np.average(SHARES, axis=0, weights=ACTIVITY))
