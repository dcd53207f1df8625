"""What a click is worth, from its token's durations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.loop import by_clicks, by_rates, for_minutes, run_loop
from pipeline.errors import InputError
from pipeline.quota.durations import FEWEST, MARKS_MS, Durations, Timings
from pipeline.quota.policy import Policy
from pipeline.quota.settings import Modality, QuotaSettings

MINUTES = {"clicks": 0, "minutes": 1}


def timings(seconds):
    milliseconds = (1000 * np.array(seconds)).astype(int)
    return Timings(len(seconds), [int(np.maximum(milliseconds - mark, 0).sum()) for mark in MARKS_MS])


def shares(durations, **quota):
    """Of a user who is as likely to click on each token."""
    modalities = {"video": Modality(slot="video"), "swipe": Modality(slot="video"), "post": Modality(slot="post")}
    policy = Policy(list(modalities), modalities, QuotaSettings(**quota)).aimed({}, durations)
    return policy.fold(np.ones((1, 3)))[0].tolist()


@pytest.mark.parametrize("median", [3, 20, 100, 600])
def test_a_token_that_lasts_three_times_as_long_is_worth_three_times_as_much_even_with_a_stuck_timer(median):
    rng = np.random.default_rng(0)
    posts = median * rng.lognormal(0, 0.8, 1000)
    for stuck in ([], [86_400]):
        means = Durations.of({"video": timings(3 * posts), "post": timings([*posts, *stuck])}, ["video", "post"]).means
        assert means["video"] / means["post"] == pytest.approx(3, rel=0.03)


@given(st.lists(st.integers(0, 86_400), min_size=1, max_size=50), st.integers(0, 50))
def test_timings_add_up_however_the_clicks_are_split(seconds, place):
    assert timings(seconds[:place]) + timings(seconds[place:]) == timings(seconds)
    mean, cap = timings(seconds).mean_and_cap()
    assert mean <= min(np.mean(seconds), cap) * 1.005


def test_a_token_with_too_few_durations_takes_the_mean_of_all_clicks():
    durations = Durations.of({"video": timings([10] * 99), "post": timings([14] * (FEWEST - 1))}, ["video", "post"])
    assert durations.means == {"video": 10, "post": 10.9}
    assert durations.stood_in == ["post"]


def test_a_token_whose_durations_are_all_0_does_not_lose_its_slot():
    durations = Durations.of({"video": timings([10] * 100), "post": timings([0] * 100)}, ["video", "post"])
    assert (durations.means["post"], durations.stood_in) == (5, ["post"])


def test_the_objective_and_the_weights_multiply_each_token():
    durations = Durations(means={"video": 120, "swipe": 6, "post": 30})
    assert shares(durations) == pytest.approx([2 / 3, 1 / 3])
    assert shares(durations, objective=MINUTES) == pytest.approx([126 / 156, 30 / 156])
    assert shares(durations, objective={"minutes": 1}) == pytest.approx([4.1 / 5.6, 1.5 / 5.6])
    assert shares(durations, weights={"video": 2, "swipe": 0.25}) == pytest.approx([2.5 / 3.5, 1 / 3.5])
    assert shares(durations, objective=MINUTES, weights={"post": 4.2}) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("durations", [None, Durations.of({"post": timings([0] * 100)}, ["post"])])
def test_minutes_without_durations_are_refused(durations):
    with pytest.raises(InputError, match=r"quota\.objective counts minutes"):
        shares(durations, objective=MINUTES)


@pytest.mark.parametrize("policy", [by_clicks, by_rates])
def test_in_a_closed_loop_minutes_buy_time_with_clicks(policy):
    clicks, minutes = (run_loop(one, 0.8, drift=True, seed=0, size=200) for one in (policy, for_minutes(policy)))
    assert minutes.time_lift > clicks.time_lift + 0.1
    assert minutes.lift < clicks.lift
