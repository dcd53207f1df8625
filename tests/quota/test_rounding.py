from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pipeline.quota import vectorised
from pipeline.quota.policy import Policy
from pipeline.quota.rounding import Rules, quantise, round_counts
from pipeline.quota.settings import Modality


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
@given(cases(most_slots=12, largest_page=200))
def test_vectorised_rounding_equals_the_readers(case):
    weights, rules, count = case
    users = [weights, weights[::-1], [1] * len(weights)]
    shares = vectorised.quantise(np.array(users, float))
    assert shares.tolist() == [quantise(user) for user in users]
    assert set(shares.sum(axis=1)) == {10_000}
    expected = [round_counts(user, count, *rules.bounds(count)) for user in shares.tolist()]
    assert vectorised.round_counts(shares, count, *rules.bounds(count)).tolist() == expected


@pytest.mark.parametrize(("count", "bounds"), [(9, ([0, 0], [9, 7])), (25, ([2, 0], [25, 18]))])
def test_floors_scale_down_and_caps_up(count, bounds):
    assert Rules(10, [1, 0], [10, 7]).bounds(count) == bounds


def test_tokens_fold_into_slots_by_weight_and_input_only_tokens_drop_out():
    modalities = {"article": "article", "video": "video", "swipe": {"slot": "video", "weight": 0.5}, "ad": ""}
    modalities = {token: Modality.model_validate(slot) for token, slot in modalities.items()}
    policy = Policy(["ad", "article", "swipe", "video"], modalities, Rules(10, [0, 0], [10, 10]))
    shares, counts = policy.apply(np.array([[0.3, 0.1, 0.4, 0.2], [1, 0, 0, 0]]))
    assert (shares.tolist(), counts.tolist()) == ([[2000, 8000], [5000, 5000]], [[2, 8], [5, 5]])
