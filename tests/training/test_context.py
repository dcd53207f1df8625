"""Which contexts are kept, and their multipliers, on simulated clicks whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from pipeline.errors import InputError
from pipeline.quota.context import FEWEST_USERS, MOST_VALUES
from pipeline.training.context import learn_contexts, refuse_many_values
from pipeline.training.context_clicks import ContextClicks

SLOTS = ["a", "b", "c"]
PLANTED = np.array([[1, 1, 1], [2, 1, 0.5], [0.6, 1.5, 1]])  # by value and slot


def simulated(seed, clicks=6000, users=600, planted=PLANTED):
    """The clicks, and their users' shares. `coin` is drawn for each click, and `band` for each user."""
    rng = np.random.default_rng(seed)
    user, surface = rng.integers(users, size=clicks), rng.integers(3, size=clicks)
    shares = rng.dirichlet([4, 4, 4], users)[user]
    quirks = rng.lognormal(0, 0.3, (users, 3))[user]  # that the model does not know
    true = (shares * quirks * planted[surface]).cumsum(axis=1)
    slot = (rng.random((clicks, 1)) * true[:, -1:] > true).sum(axis=1)
    values = {"surface": surface, "coin": rng.integers(8, size=clicks), "band": rng.integers(12, size=users)[user]}
    values = {name: pd.Categorical(own.astype(str)) for name, own in values.items()}
    return ContextClicks(user, rng.integers(8, size=clicks), slot, np.ones(clicks), np.zeros(clicks), values), shares


def learned(clicks, shares, is_new=None):
    contexts, gains = learn_contexts(clicks, shares, np.zeros(len(clicks), bool) if is_new is None else is_new, SLOTS)
    return {context.name: context for context in contexts}, gains


def test_a_context_of_random_values_is_kept_in_at_most_1_of_20_seeds():
    kept = [learned(*simulated(seed, planted=np.ones((3, 3))))[0] for seed in range(20)]
    assert sum(map(bool, kept)) <= 1


def test_a_planted_context_is_kept_and_found_within_a_tenth():
    contexts, gains = learned(*simulated(0, clicks=30_000, users=3000))
    assert list(contexts) == ["surface"]
    ratios = contexts["surface"].factors("users", ["0", "1", "2"], SLOTS) / PLANTED
    np.testing.assert_allclose(ratios / ratios.mean(axis=1, keepdims=True), 1, atol=0.1)
    assert all(gain["kept"] or gain["reason"] for gain in gains)


def test_a_second_name_for_the_same_thing_adds_nothing():
    clicks, shares = simulated(0)
    clicks.values["tab"] = clicks.values["surface"]
    assert len(learned(clicks, shares)[0]) == 1


def test_new_users_have_a_table_of_their_own():
    clicks, shares = simulated(0, clicks=12_000)
    is_new = clicks.user_id < 300
    clicks.values["surface"][~is_new] = "0"
    clicks.kind[~is_new] = (np.random.default_rng(1).random((len(clicks), 1)) > shares.cumsum(axis=1)).sum(axis=1)[
        ~is_new
    ]
    surface = learned(clicks, shares, is_new)[0]["surface"]
    assert surface.users == {}
    assert surface.fallback["1"]["a"] > 3 * surface.fallback["1"]["c"]


def test_a_value_that_few_users_have_or_a_long_one_is_not_stored():
    clicks, shares = simulated(0)
    values = np.array(clicks.values["surface"], object)
    values[clicks.user_id < FEWEST_USERS - 1] = "ann@example.com"
    values[clicks.user_id > 500] = "é" * 33
    clicks.values["surface"] = pd.Categorical(values)
    surface = learned(clicks, shares)[0]["surface"]
    assert set(surface.users) == set(surface.traffic) == {"0", "1", "2"}


def test_a_context_with_too_many_values_is_refused():
    clicks, _ = simulated(0)
    clicks.values["who"] = pd.Categorical(clicks.user_id.astype(str))
    with pytest.raises(InputError, match=f"context.who has 600 values, and the limit is {MOST_VALUES}"):
        refuse_many_values(clicks)
