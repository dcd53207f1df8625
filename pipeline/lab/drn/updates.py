"""The minor update, from a duel, and the major one, from replayed transitions."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.lab.drn.agent import Agent
from pipeline.lab.drn.state import ACTIVENESS
from pipeline.training.trainer import fit

MEMORY_DAYS = 14
_DISCOUNT = 0.4  # the paper's gamma
_ACTIVENESS_WEIGHT = 0.05  # its beta
_MINOR_STEP = 0.05  # its eta
_EPOCHS, _STEPS, _BATCH = 4, 60, 512  # the target network is copied before each epoch
_MOST_HELD_OUT = 10_000
_ROBOT_QUANTILE = 0.999


class Experience(NamedTuple):
    """The transitions of one day or several. Each is a user and a day."""

    state: np.ndarray
    action: np.ndarray
    explorer: np.ndarray
    random: np.ndarray
    clicks: np.ndarray  # on the day that followed
    next_state: np.ndarray  # all zero for a user who has left the window

    def take(self, rows: np.ndarray) -> "Experience":
        return Experience(*(column[rows] for column in self))

    @property
    def bounded_clicks(self) -> np.ndarray:
        return np.minimum(self.clicks, max(np.quantile(self.clicks, _ROBOT_QUANTILE), 1))


def perturbation_won(day: Experience) -> bool | None:
    """Whether the perturbed network won, or None without a duel. Random actions say nothing about either network."""
    sides = day.explorer & ~day.random, ~day.explorer
    if not all(side.any() for side in sides):
        return None
    challenger, incumbent = (day.bounded_clicks[side].mean() for side in sides)
    return bool(challenger > incumbent)


@torch.no_grad()
def minor_update(agent: Agent, day: Experience) -> Agent:
    if not perturbation_won(day):
        return agent
    network = copy.deepcopy(agent.network)
    for weight, perturbed in zip(network.parameters(), agent.perturbed().network.parameters(), strict=True):
        weight.lerp_(perturbed, _MINOR_STEP)
    return replace(agent, network=network)


def major_update(agent: Agent, days: Sequence[Experience], seed: int) -> Agent:
    """Double DQN. Clicks are counted in units of their mean, so that the same settings fit any feed."""
    rng = np.random.default_rng(seed)
    memory = Experience(*map(np.concatenate, zip(*days, strict=True)))
    clicks = memory.bounded_clicks
    memory = memory._replace(clicks=(clicks / (clicks.mean() or 1)).astype(np.float32))
    tries = np.bincount(memory.action[memory.random], minlength=len(agent.tries)).tolist()
    learner = _Learner(replace(agent, network=copy.deepcopy(agent.network), tries=tries))
    rows = rng.permutation(len(clicks))
    held_out = rows[: min(len(rows) // 10 + 1, _MOST_HELD_OUT)]
    rows = rows[min(len(rows) // 10, _MOST_HELD_OUT) :]
    # Half of each batch is random actions. Elsewhere an action's effect is tangled with the reasons for choosing it.
    pools = [pool for pool in (rows, rows[memory.random[rows]]) if len(pool)]

    def batches(epoch: int) -> Iterator[tuple[Experience, nn.Module]]:
        target = copy.deepcopy(learner.network)
        for _ in range(_STEPS):
            yield memory.take(np.concatenate([rng.choice(pool, _BATCH // len(pools)) for pool in pools])), target

    def residual(trained: _Learner) -> float:
        return float(trained.loss((memory.take(held_out), trained.network)))

    curve = fit(learner, batches, residual, max_epochs=_EPOCHS, patience=_EPOCHS, learning_rate=3e-3, seed=seed)
    return replace(learner.agent, noise=min(epoch["validation"] for epoch in curve) ** 0.5, seed=seed)


class _Learner(nn.Module):
    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent, self.network = agent, agent.network

    def loss(self, batch: tuple[Experience, nn.Module]) -> Tensor:
        transitions, target = batch
        state, action, _, _, clicks, after = map(torch.from_numpy, transitions)
        with torch.no_grad():
            best = (self.network(after) + self.agent.penalties(transitions.next_state)).argmax(dim=1, keepdim=True)
            future = target(after).gather(1, best)[:, 0] * after.any(dim=1)
        reward = clicks + _ACTIVENESS_WEIGHT * after[:, ACTIVENESS]
        predicted = self.network(state).gather(1, action.long()[:, None])[:, 0]
        return (predicted - reward - _DISCOUNT * future).square().mean()
