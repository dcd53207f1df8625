import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from feedquota_client.rounding import WHOLE, Rules
from pipeline.quota import vectorised
from pipeline.quota.probes import NOT_ALLOWED, NOT_DRAWN, moves_among, probed


@given(
    st.lists(st.integers(0, 100), min_size=3, max_size=3).filter(any),
    st.integers(1, 30),
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=3, max_size=3),
    st.sampled_from(["sampled", "closest"]),
)
def test_a_probe_moves_one_place_within_the_floors_and_caps_or_changes_nothing(weights, size, bounds, rounding):
    floors, caps = zip(*((floor, min(floor + room, size)) for floor, room in bounds), strict=True)
    assume(sum(floors) <= size <= sum(caps))
    rules, drawn = Rules(size, list(floors), list(caps)), np.array([*range(6), NOT_DRAWN])
    before = vectorised.quantise(np.tile(weights, (len(drawn), 1)))
    after, probe = probed(before, drawn, rules, rounding)
    old, new = (vectorised.mean_counts(shares, rules, rounding) for shares in (before, after))
    assert (after.sum(axis=1) == WHOLE).all()
    assert (after >= 0).all()
    assert (after[probe < 0] == before[probe < 0]).all()
    for move, (loses, gains) in enumerate(moves_among(3)):
        wanted = old[move] - np.eye(3)[loses] + np.eye(3)[gains]
        is_allowed = (wanted >= floors).all() and (wanted <= caps).all()
        assert probe[move] == (move if is_allowed else NOT_ALLOWED)
        np.testing.assert_allclose(new[move], wanted if is_allowed else old[move], atol=0.01)


def test_a_probe_does_not_hide_scores_that_are_not_numbers():
    shares, probe = probed(np.zeros((1, 2), int), np.array([0]), Rules(10, [0, 0], [10, 10]), "sampled")
    assert (shares.tolist(), probe.tolist()) == ([[0, 0]], [NOT_ALLOWED])
