from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils import parameters_to_vector

from pipeline.cutoff import epoch_ms
from pipeline.lab.drn.agent import Agent
from pipeline.lab.drn.network import KEEP
from pipeline.lab.drn.state import OTHER_FEATURES, SLOT_FEATURES, activeness, states
from pipeline.lab.drn.updates import Experience, major_update, minor_update
from pipeline.models.histories import Histories, offsets_of

NOW, HOUR = datetime(2026, 3, 10, tzinfo=UTC), 3_600_000
A_TO_B, B_TO_A = 1, 2


def clicks(*users):
    """Each user is a list of (hours ago, slot)."""
    hours, slots = np.array([click for user in users for click in user]).T
    time = (epoch_ms(NOW) - hours * HOUR).astype(np.int64)
    return Histories(offsets_of(np.array(list(map(len, users)))), slots.astype(int), time, np.zeros(len(time)))


def weights(agent):
    return parameters_to_vector(agent.network.parameters()).detach()


def state_of(is_loyal):
    state = np.zeros((len(is_loyal), 2 * SLOT_FEATURES + OTHER_FEATURES), np.float32)
    state[:, [0, SLOT_FEATURES]], state[:, 1], state[:, 2] = 0.5, is_loyal, ~is_loyal
    return state


def test_activeness_matches_the_worked_value_is_capped_and_gains_once_a_visit():
    one_return, one_visit = [(24, 0), (0, 0)], [(0.2, 0), (0.1, 0), (0, 0)]
    found = activeness(clicks(one_return, [], [(hours, 0) for hours in (3, 2, 1, 0)], one_visit), epoch_ms(NOW))
    assert found == pytest.approx([0.4973, 0, 1, 0.5 * np.exp(-1.2e-5 * 720)], abs=5e-5)


def test_a_state_counts_each_slots_clicks_in_each_window():
    [state] = states(clicks([(400, 0), (100, 1), (12, 1), (3, -1), (2, 0), (0.5, 0)]), np.array([[0.7, 0.3]]), NOW)
    by_slot = state[:-OTHER_FEATURES].reshape(2, -1)
    assert by_slot[:, 0] == pytest.approx([0.7, 0.3])
    assert np.expm1(2 * by_slot[:, 1:]).round().tolist() == [[1, 2, 2, 2, 3], [0, 0, 1, 2, 2]]


@pytest.mark.heavy
def test_the_network_gives_up_clicks_today_where_that_earns_more_tomorrow():
    # A casual user clicks once, or not at all under A_TO_B, which makes them loyal. A loyal user clicks 6 times, and
    # stays so except under B_TO_A, which earns 7. With gamma 0.4, loyal is worth 10 and casual 4, so greed loses twice.
    rng = np.random.default_rng(0)
    loyal, action, yes = rng.random(6000) < 0.5, rng.integers(3, size=6000), np.ones(6000, bool)
    reward = np.where(loyal, np.array([6, 5, 7])[action], np.array([1, 0, 0.5])[action])
    loyal_after = np.where(loyal, action != B_TO_A, action == A_TO_B)
    day, agent = (
        Experience(state_of(loyal), action, yes, yes, reward, state_of(loyal_after)),
        Agent.untrained(["a", "b"], 10),
    )
    for seed in range(3):
        agent = major_update(agent, [day], seed)
    both = state_of(np.array([False, True]))
    assert agent.best(both).tolist() == [A_TO_B, KEEP]
    values = agent.network(torch.from_numpy(both)).detach().numpy() * reward.mean()
    assert values == pytest.approx(np.array([[2.6, 4, 2.1], [10, 9, 8.6]]), abs=0.3)


def test_a_minor_update_moves_toward_a_winning_perturbation_and_ignores_a_losing_one():
    agent, explorer, random = Agent.untrained(["a", "b"], 10), np.arange(30) >= 10, np.arange(30) >= 20

    def after(control, perturbed, at_random):
        return weights(
            minor_update(
                agent, Experience(None, None, explorer, random, np.repeat([control, perturbed, at_random], 10), None)
            )
        )

    before, step = weights(agent), weights(agent.perturbed()) - weights(agent)
    assert 0.09 < (step / before).nan_to_num().abs().max() <= 0.1001
    assert torch.allclose(after(2, 3, 0), before + 0.05 * step, atol=1e-7)
    assert torch.equal(after(2, 1, 9), before)


def test_a_move_that_was_never_tried_is_not_taken_however_good_it_looks():
    agent, state = Agent.untrained(["a", "b"], 10), state_of(np.array([True]))
    with torch.no_grad():
        agent.network.advantage.weight += 1
        agent.network.action[A_TO_B] += 5
    assert [replace(agent, tries=[500, tries, 500]).best(state)[0] == A_TO_B for tries in (0, 500)] == [False, True]


@given(st.lists(st.integers(0, 20), min_size=2, max_size=6).filter(any), st.integers(1, 20), st.floats(0, 0.999))
def test_a_move_maps_shares_to_shares(tastes, page_size, luck):
    agent, shares = Agent.untrained(list("abcdef")[: len(tastes)], page_size), np.array([tastes]) / sum(tastes)
    action, _ = agent.explore(states(clicks([(1, 0)]), shares, NOW), np.array([luck]))
    moved = agent.moved(shares, action)
    assert moved.min() >= 0
    assert (moved.sum(), np.abs(moved - shares).sum()) == pytest.approx((1, 2 / page_size * (action[0] != KEEP)))
