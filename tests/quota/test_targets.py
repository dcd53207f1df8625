import numpy as np
import pytest
from scipy.optimize import minimize

from feedquota_client.rounding import project, round_counts
from pipeline.errors import Refused
from pipeline.quota.policy import Policy
from pipeline.quota.settings import Modality, QuotaSettings
from pipeline.quota.targets import meet_targets

SLOTS = ["a", "b", "c", "d"]
RNG = np.random.default_rng(0)
SHARES, ACTIVITY = RNG.dirichlet([1, 4, 3, 2], 2000), RNG.integers(1, 50, 2000)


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
    solved = meet_targets(policy(rounding=rounding, targets=targets, floors={"d": 1}, caps={"a": 3}), SHARES, ACTIVITY)
    a, b, _, d = served(solved)
    assert 0.2 <= a < 0.205
    assert 0.295 < b <= 0.3
    assert 0.25 <= d < 0.255
    assert solved.multipliers["c"] == 1


def test_no_other_shares_meet_the_target_with_less_kl_divergence():
    shares, activity = SHARES[:5], ACTIVITY[:5] / ACTIVITY[:5].sum()
    ours = meet_targets(policy(targets={"a": {"min": 0.3}}), shares, activity).published(shares) / 1e4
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
    assert served(meet_targets(policy(targets={"b": {"min": 0.2}}, caps={"b": 2}), SHARES, ACTIVITY))[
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
        meet_targets(narrow, np.array([shares]), np.ones(1))
