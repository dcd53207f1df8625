import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.loop import by_clicks, by_oracle, by_rates, run_loop
from feedquota_client.rounding import Rules
from pipeline.quota.rates import Seen, optimistic_rates, shares_by_rate, starved_slots

EVERYBODY = Seen(np.full((1, 4), 1e9), np.full((1, 4), 1e8))


def test_rates_match_worked_values():
    """Two clicks in twenty impressions are added, and then 0.35 standard deviations."""
    user = Seen(np.array([[0, 80, 980, 980]]), np.array([[0, 7, 98, 2]]))
    expected = [(2 + 0.35 * 2**0.5) / 20, (9 + 0.35 * 3) / 100, (100 + 0.35 * 10) / 1000, (4 + 0.35 * 2) / 1000]
    assert optimistic_rates(user, EVERYBODY)[0] == pytest.approx(expected)


def test_the_most_starved_slots_that_can_be_shown_get_a_place():
    user = Seen(np.array([[990.0, 0, 4, 6]]), np.array([[500.0, 0, 0, 0]]))
    rules = Rules(5, [0] * 4, [5, 0, 5, 5])
    shares = shares_by_rate(optimistic_rates(user, EVERYBODY), starved_slots(user, EVERYBODY, rules), rules)
    assert shares[0] == pytest.approx([0.8, 0, 0.2, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("floors", "caps", "starved", "expected"),
    [
        ([0, 0, 3, 0], [10] * 4, [0, 0, 0, 1], [0, 0.6, 0.3, 0.1]),
        ([0] * 4, [10, 5, 10, 10], [0] * 4, [0.5, 0.5, 0, 0]),
        ([0] * 4, [10, 0, 10, 10], [0] * 4, [1, 0, 0, 0]),
    ],
)
def test_a_floor_undoes_no_lift_and_what_a_cap_frees_goes_to_the_next_best_rate(floors, caps, starved, expected):
    shares = shares_by_rate(np.array([[0.12, 0.4, 0.002, 0.002]]), np.array([starved], bool), Rules(10, floors, caps))
    assert shares[0] == pytest.approx(expected, abs=1e-3)


@given(*[arrays(float, (3, 4), elements=st.integers(0, 10**6))] * 2, st.integers(1, 30))
def test_any_counts_give_shares_that_obey_the_rules(shown, clicked, page):
    users, everybody = Seen(shown, clicked), Seen(shown.sum(axis=0)[None], clicked.sum(axis=0)[None])
    rules = Rules(page, [page // 2, 0, 0, 0], [page, page, page // 2, 0])
    starved = starved_slots(users, everybody, rules)
    shares = shares_by_rate(optimistic_rates(users, everybody), starved, rules)
    assert (page * shares >= np.maximum(rules.floors, starved) - 1e-3).all()
    assert (page * shares <= np.array(rules.caps) + 1e-3).all()
    assert shares.sum(axis=1) == pytest.approx([1, 1, 1])


def test_in_a_simulated_closed_loop_rates_follow_changing_tastes_and_starve_far_fewer_users():
    policies = by_clicks, by_rates, by_oracle
    clicks, rates, oracle = (run_loop(one, 0.93, drift=True, seed=0, size=500, rounding="closest") for one in policies)
    assert (rates.lift - clicks.lift) / (oracle.lift - clicks.lift) > 1 / 3
    assert rates.never_shown < clicks.never_shown / 4
