"""Kernels in plain PyTorch: for a CPU without a C compiler, and the default on a GPU."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.models.histories import length_batches
from pipeline.models.hstu import NORM_EPS, lookup, time_bucket
from pipeline.models.presets import HstuConfig

# A user's padded length depends on their own length alone, so their batch mates cannot change the arithmetic.
_LENGTH_STEP = 8


class Chunk(NamedTuple):
    """Users packed into one token matrix, each followed by any padding that the kernels asked for."""

    lengths: np.ndarray  # (users,) with the padding
    first: Tensor  # (users,) the row of each user's first click
    last: Tensor  # (users,) and of their last
    seconds: Tensor  # (rows,) since the user's first click


class Biases(NamedTuple):
    position: Tensor
    time: Tensor


class PortableKernels:
    """Attends in groups of one padded length."""

    name = "portable"

    def __init__(self, config: HstuConfig, dtype: torch.dtype) -> None:
        self.config, self.dtype = config, dtype

    def chunks(self, lengths: np.ndarray, token_budget: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The users of each chunk, and the rows that each takes."""
        for users, width in length_batches(lengths, token_budget, _LENGTH_STEP):
            yield users, np.full(len(users), min(width, self.config.max_length))

    def prepare(self, chunk: Chunk) -> Any:
        """What all blocks share."""
        seconds = chunk.seconds.view(len(chunk.lengths), -1)
        position = torch.arange(seconds.shape[1], device=seconds.device)
        distance = position[:, None] - position
        gap = time_bucket(seconds[:, :, None] - seconds[:, None, :])
        return distance.clamp(min=0), gap, (distance >= 0).to(self.dtype)

    def add_and_norm(self, x: Tensor, delta: Tensor | None) -> Tensor:
        """Adds to the fp32 residual stream in place, and returns its norm."""
        return F.layer_norm(x if delta is None else x.add_(delta), x.shape[1:], eps=NORM_EPS).to(self.dtype)

    def attend(self, chunk: Chunk, shared: Any, biases: Biases, u: Tensor, v: Tensor, q: Tensor, k: Tensor) -> Tensor:
        """LayerNorm(A V) * U from projections before their SiLU. u and q have every click, or each user's last."""
        distance, gap, visible = shared
        if len(q) < len(k):
            last = chunk.last - chunk.first
            distance, visible = distance[last, None], visible[last, None, None]
            gap = gap.flatten(0, 1)[chunk.last, None]
        shape = len(chunk.lengths), -1, self.config.heads, self.config.width // self.config.heads
        v, q, k = (F.silu(part.view(shape).transpose(1, 2).contiguous(), inplace=True) for part in (v, q, k))
        bias = lookup(biases.time.to(self.dtype), gap).add_(lookup(biases.position.to(self.dtype), distance))
        # Masked after SiLU, not by a low bias: nothing bounds the scores of a trained model.
        weights = F.silu((q @ k.mT).add_(bias[:, None]), inplace=True).mul_(visible)
        return self.gate((weights @ v).transpose(1, 2).reshape(u.shape), u)

    def gate(self, attended: Tensor, u: Tensor) -> Tensor:
        # LayerNorm undoes the division by max_length, except in how much its epsilon weighs.
        return F.layer_norm(attended, u.shape[1:], eps=NORM_EPS * self.config.max_length**2).mul_(F.silu(u))


class JaggedKernels(PortableKernels):
    """The base of kernels that need no padding."""

    def chunks(self, lengths: np.ndarray, token_budget: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        # Longest first, so that the threads, or a GPU's blocks, finish together.
        users = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        cuts = np.flatnonzero(np.diff((lengths[users].cumsum() - 1) // token_budget)) + 1
        return ((own, lengths[own]) for own in np.split(users, cuts) if len(own))
