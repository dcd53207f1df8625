"""The dueling Q-network."""

from itertools import permutations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.lab.drn.state import OTHER_FEATURES, SLOT_FEATURES

KEEP = 0
_WIDTH = 32


def moves_between(slots: int) -> np.ndarray:
    """(actions, 2): the slot that gives, and the one that takes. To keep the quota is to give to oneself."""
    return np.array([(0, 0), *permutations(range(slots), 2)])


class QNetwork(nn.Module):
    def __init__(self, slots: int) -> None:
        super().__init__()
        features = slots * SLOT_FEATURES + OTHER_FEATURES
        moves = moves_between(slots)
        self.giver, self.taker = torch.from_numpy(moves).T
        self.value = nn.Sequential(nn.Linear(features, 2 * _WIDTH), nn.SiLU(), nn.Linear(2 * _WIDTH, 1))
        self.context = nn.Linear(features, _WIDTH)
        # An action is described by the user's record with the two slots, so what is learnt of one pair helps all.
        self.giving, self.taking = (nn.Linear(SLOT_FEATURES, _WIDTH) for _ in range(2))
        self.action = nn.Parameter(torch.zeros(len(moves), _WIDTH))
        self.advantage = nn.Linear(_WIDTH, 1, bias=False)
        nn.init.zeros_(self.advantage.weight)

    def forward(self, states: Tensor) -> Tensor:
        """(users, actions)"""
        by_slot = states[:, :-OTHER_FEATURES].unflatten(1, (-1, SLOT_FEATURES))
        move = self.giving(by_slot).index_select(1, self.giver) + self.taking(by_slot).index_select(1, self.taker)
        described = move * (self.giver != self.taker)[:, None] + self.action
        advantage = self.advantage(F.silu(self.context(states)[:, None] + described))[..., 0]
        return self.value(states) + advantage - advantage.mean(dim=1, keepdim=True)
