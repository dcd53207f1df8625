"""Chooses each user's action, and turns it into shares."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from pipeline.lab.drn.network import KEEP, QNetwork, moves_between
from pipeline.lab.drn.state import shares_in
from pipeline.models.bundle import Bundle, Facts

KIND = "drn"  # of its bundles, and the value of quota.policy
EXPLORER_PERCENT = 20
_RANDOM_SHARE = 0.5  # of the explorers. A perturbed network alone would never try what it does not trust
_ALPHA = 0.1  # the largest part of a weight by which it is perturbed
_LEAST_LEAD = 2  # standard errors by which a move must beat keeping the quota
_FEWEST_TRIES = 30
_VALUES_AT_ONCE = 100_000


@dataclass(frozen=True)
class Agent:
    network: QNetwork
    slots: list[str]
    page_size: int
    tries: list[int]  # of each action, among the transitions that it last learnt from
    noise: float = 0  # the spread of those transitions around its values
    seed: int = 0  # of its perturbation

    @classmethod
    def untrained(cls, slots: list[str], page_size: int, seed: int = 0) -> "Agent":
        torch.manual_seed(seed)
        return cls(QNetwork(len(slots)), slots, page_size, [0] * len(moves_between(len(slots))), seed=seed)

    @classmethod
    def of(cls, bundle: Bundle) -> "Agent":
        network = QNetwork(len(bundle.facts.config["slots"]))
        network.load_state_dict({name: torch.tensor(weight) for name, weight in bundle.weights.items()})
        return cls(network, **bundle.facts.config)

    def bundle(self, **facts: Any) -> Bundle:
        config = {name: value for name, value in vars(self).items() if name != "network"}
        weights = {name: weight.numpy() for name, weight in self.network.state_dict().items()}
        return Bundle(Facts(KIND, config, **facts), weights)

    @property
    def action_names(self) -> list[str]:
        moves = moves_between(len(self.slots))
        return ["keep" if giver == taker else f"{self.slots[giver]} to {self.slots[taker]}" for giver, taker in moves]

    @torch.no_grad()
    def perturbed(self) -> "Agent":
        network = copy.deepcopy(self.network)
        random = torch.Generator().manual_seed(self.seed)
        for weight in network.parameters():
            weight.mul_(1 + _ALPHA * (2 * torch.rand(weight.shape, generator=random) - 1))
        return replace(self, network=network)

    def possible(self, states: np.ndarray) -> np.ndarray:
        """(users, actions) true where a move is possible. A slot can give only a share that it has."""
        giver, taker = moves_between(len(self.slots)).T
        return (giver == taker) | (shares_in(states)[:, giver] >= 1 / self.page_size)

    def penalties(self, states: np.ndarray) -> torch.Tensor:
        """(users, actions) to add to the values: the less a move was tried, the less it is trusted."""
        tries = np.array(self.tries)
        penalty = np.where(tries >= _FEWEST_TRIES, _LEAST_LEAD * self.noise / np.sqrt(tries.clip(1)), np.inf)
        penalty[KEEP] = 0
        return torch.from_numpy(np.where(self.possible(states), -penalty, -np.inf)).float()

    @torch.no_grad()
    def best(self, states: np.ndarray) -> np.ndarray:
        parts = np.array_split(states, len(states) * len(self.tries) // _VALUES_AT_ONCE + 1)
        values = (self.network(torch.from_numpy(part)) + self.penalties(part) for part in parts)
        return np.concatenate([part.argmax(dim=1) for part in values])

    def explore(self, states: np.ndarray, luck: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The explorers' actions, and which are random. `luck` is uniform in [0, 1) for each user."""
        is_random = luck < _RANDOM_SHARE
        possible = self.possible(states).cumsum(axis=1)
        drawn = (possible > (luck / _RANDOM_SHARE * possible[:, -1])[:, None]).argmax(axis=1)
        return np.where(is_random, drawn, self.perturbed().best(states)), is_random

    def moved(self, shares: np.ndarray, actions: np.ndarray) -> np.ndarray:
        giver, taker = moves_between(len(self.slots))[actions].T
        one_place = np.eye(len(self.slots)) / self.page_size
        return (shares + (one_place[taker] - one_place[giver])).clip(0)
