from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from feedquota_client.rounding import Rules, fit_supply, project, quantise, round_counts, sample_counts
from pipeline.quota import vectorised
from pipeline.quota.policy import Policy
from pipeline.quota.settings import Modality, QuotaSettings


@st.composite
def cases(draw, most_slots=4, largest_page=9):
    slots, page = draw(st.integers(2, most_slots)), draw(st.integers(1, 10))
    weights = draw(st.lists(st.sampled_from([0, 1, 2]) | st.floats(0, 9), min_size=slots, max_size=slots))
    assume(sum(weights) > 0)
    # Bounds drawn around one valid page are always feasible.
    valid = np.bincount(draw(st.lists(st.integers(0, slots - 1), min_size=page, max_size=page)), minlength=slots)
    floors = [draw(st.integers(0, count)) for count in valid.tolist()]
    caps = [draw(st.integers(count, page)) for count in valid.tolist()]
    return weights, Rules(page, floors, caps), draw(st.integers(0, largest_page))


@settings(max_examples=400)
@given(cases())
def test_counts_equal_the_brute_force_optimum_with_ties_to_the_earlier_slot(case):
    weights, rules, count = case
    shares, (floors, caps) = quantise(weights), rules.bounds(count)
    pages = [page for page in product(*map(range, floors, (cap + 1 for cap in caps))) if sum(page) == count]
    best = max(
        pages, key=lambda page: (-sum((10_000 * c - count * s) ** 2 for c, s in zip(page, shares, strict=True)), page)
    )
    assert round_counts(shares, count, floors, caps) == list(best)


@settings(max_examples=300)
@given(cases(most_slots=12, largest_page=200), st.integers(0, 9999))
def test_vectorised_rounding_equals_the_readers(case, draw):
    weights, rules, count = case
    users = [weights, weights[::-1], [1] * len(weights)]
    shares = vectorised.quantise(np.array(users, float))
    assert shares.tolist() == [quantise(user) for user in users]
    assert set(shares.sum(axis=1)) == {10_000}
    expected = [round_counts(user, count, *rules.bounds(count)) for user in shares.tolist()]
    assert vectorised.round_counts(shares, count, *rules.bounds(count)).tolist() == expected
    amounts, draws = vectorised.project(shares, count, *rules.mean_bounds(count)), [draw, 0, 9999]
    assert amounts.tolist() == [project(user, count, *rules.mean_bounds(count)) for user in shares.tolist()]
    expected = list(map(sample_counts, amounts.tolist(), draws))
    assert vectorised.sample_counts(amounts, np.array(draws)).tolist() == expected


@pytest.mark.parametrize(("count", "bounds"), [(9, ([0, 0], [9, 7])), (25, ([2, 0], [25, 18]))])
def test_floors_scale_down_and_caps_up(count, bounds):
    assert Rules(10, [1, 0], [10, 7]).bounds(count) == bounds


def test_tokens_fold_into_slots_by_weight_and_input_only_tokens_drop_out():
    modalities = {"article": "article", "video": "video", "swipe": {"slot": "video", "weight": 0.5}, "ad": ""}
    modalities = {token: Modality.model_validate(slot) for token, slot in modalities.items()}
    policy = Policy(["ad", "article", "swipe", "video"], modalities, QuotaSettings())
    shares, counts = policy.apply(np.array([[0.3, 0.1, 0.4, 0.2], [1, 0, 0, 0]]), np.array([0, 9999]))
    assert shares.tolist() == [[2000, 8000], [5000, 5000]]
    assert counts.tolist() == [[2, 8], [5, 5]]


@settings(max_examples=300)
@given(cases(most_slots=12, largest_page=200), st.integers(0, 9999))
def test_a_sampled_page_obeys_the_rules_and_rounds_the_closest_feasible_point(case, draw):
    weights, rules, count = case
    shares, (floors, caps) = quantise(weights), rules.bounds(count)
    least, most = rules.mean_bounds(count)
    amounts = np.array(project(shares, count, least, most))
    counts = np.array(sample_counts(amounts.tolist(), draw))
    assert counts.sum() == count
    assert amounts.sum() == 10_000 * count
    assert ((floors <= counts) & (counts <= caps) & (abs(10_000 * counts - amounts) < 10_000)).all()
    # It is closest if moving a ten-thousandth from any slot to any other cannot bring it closer.
    excess = amounts - count * np.array(shares)
    givers, takers = excess[amounts > least], excess[amounts < most]
    assert givers.max(initial=-(10**9)) - takers.min(initial=10**9) <= 1
    assert ((least <= amounts) & (amounts <= most)).all()


@settings(max_examples=10)
@given(cases())
def test_the_mean_of_all_draws_is_exactly_the_projection(case):
    weights, rules, count = case
    amounts = project(quantise(weights), count, *rules.mean_bounds(count))
    assert np.sum([sample_counts(amounts, draw) for draw in range(10_000)], axis=0).tolist() == amounts


@given(cases(most_slots=6), st.lists(st.integers(0, 9), min_size=6, max_size=6))
def test_short_supply_fills_as_much_as_it_can_and_takes_only_from_short_slots(case, available):
    weights, rules, count = case
    shares, (floors, caps) = quantise(weights), rules.bounds(count)
    counts, limits = round_counts(shares, count, floors, caps), list(map(min, caps, available))
    fitted = np.array(fit_supply(counts, shares, limits))
    assert fitted.sum() == min(count, sum(limits))
    assert ((np.minimum(counts, limits) <= fitted) & (fitted <= limits)).all()


def test_what_is_cut_goes_to_the_next_preferences_in_proportion_and_to_unwanted_slots_last():
    shares = [0, 7000, 2000, 1000]
    assert fit_supply([0, 7, 2, 1], shares, [10, 1, 10, 10]) == [0, 1, 6, 3]
    assert fit_supply([0, 7, 2, 1], shares, [10, 1, 3, 3]) == [3, 1, 3, 3]
