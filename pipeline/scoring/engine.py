"""The fast forward pass. It gives the state after each user's last click, as models/hstu.py would."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.errors import InputError
from pipeline.models.devices import best_device, has_bf16
from pipeline.models.histories import Histories, joined_ranges, offsets_of
from pipeline.models.hstu import DURATION_BUCKETS, Hstu, duration_bucket
from pipeline.scoring.kernels.native import NativeKernels
from pipeline.scoring.kernels.portable import Biases, Chunk, PortableKernels

TOKEN_BUDGET = {"cpu": 1024, "cuda": 262_144}  # on a CPU, what stays in cache


class Engine:
    def __init__(
        self, model: Hstu, precision: str = "auto", kernels: str = "auto", device: torch.device | None = None
    ) -> None:
        """`kernels` is "portable", "triton" or "native": the fused C, if this is a CPU that can compile it.

        "auto" tries the last. `self.precision` and `self.kernels.name` say what was chosen.
        """
        self.device = device or best_device()
        bf16 = has_bf16(self.device) if precision == "auto" else precision == "bf16"
        self.precision, self.dtype = ("bf16", torch.bfloat16) if bf16 else ("fp32", torch.float32)
        self.model = model.to(self.device).eval().requires_grad_(False)
        self.kernels = self._choose(kernels)
        self.token_budget = TOKEN_BUDGET[self.device.type]
        self._blocks = [_PackedBlock(block, self.dtype) for block in model.blocks]
        self._inputs = (model.token.weight[:, None] + model.duration.weight).flatten(0, 1)
        # glibc keeps up to twice the largest block that it has freed. Otherwise each projection faults in new pages.
        torch.empty(24 << 20, dtype=torch.uint8)

    def _choose(self, kernels: str) -> PortableKernels:
        config = self.model.config
        if kernels == "triton":
            if not find_spec("triton") or not (self.device.type == "cuda" or os.environ.get("TRITON_INTERPRET")):
                raise InputError('model.kernels = "triton" needs a CUDA device and the triton package. Use "auto".')
            from pipeline.scoring.kernels.gpu import TritonKernels

            return TritonKernels(config, self.dtype)
        wants_native = kernels in ("auto", "native") and self.device.type == "cpu"
        native = NativeKernels.build(config, self.dtype) if wants_native else None
        return native or PortableKernels(config, self.dtype)

    @torch.inference_mode()
    def last_states(self, histories: Histories) -> Tensor:
        """(users, width), zero for a user without clicks. Only the latest max_length clicks count."""
        histories = histories.latest(self.model.config.max_length)
        states = torch.zeros(len(histories), self.model.config.width, device=self.device)
        while True:
            chunks = self.kernels.chunks(histories.lengths, self.token_budget)
            try:
                self._on_every_core(partial(self._encode, histories, states), chunks)
                return states
            except torch.OutOfMemoryError:
                if self.token_budget <= self.model.config.max_length:
                    raise
                self.token_budget //= 2

    def _on_every_core(self, work: Callable[[Any], None], chunks: Iterator[Any]) -> None:
        """Give each thread chunks of its own. Unlike threads on one chunk, they never wait or share a cache."""
        threads = torch.get_num_threads()
        if threads == 1 or self.device.type != "cpu":
            for chunk in chunks:
                work(chunk)
            return
        try:
            with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
                list(pool.map(work, chunks))
        finally:
            torch.set_num_threads(threads)

    @torch.inference_mode()
    def _encode(self, histories: Histories, states: Tensor, planned: tuple[np.ndarray, np.ndarray]) -> None:
        users, rows = planned
        inputs, chunk = self.pack(histories, users, rows)
        x = self._inputs.index_select(0, inputs)
        shared = self.kernels.prepare(chunk)
        delta = None
        *earlier, final = self._blocks
        for block in earlier:
            u, v, q, k = block.uvqk(self.kernels.add_and_norm(x, delta)).chunk(4, dim=1)
            delta = block.out(self.kernels.attend(chunk, shared, block.biases, u, v, q, k))
        # The last block needs every click's key and value, but only the last click's query.
        normed = self.kernels.add_and_norm(x, delta)
        v, k = final.vk(normed).chunk(2, dim=1)
        u, q = final.uq(normed[chunk.last]).chunk(2, dim=1)
        delta = final.out(self.kernels.attend(chunk, shared, final.biases, u, v, q, k))
        states[self._send(users)] = x[chunk.last] + delta

    def pack(self, histories: Histories, users: np.ndarray, rows: np.ndarray) -> tuple[Tensor, Chunk]:
        """Each row's input, by number. Padding repeats a user's last click, which causal attention never looks at."""
        starts, ends = histories.starts[users], histories.ends[users]
        clicks = np.minimum(joined_ranges(starts, rows), np.repeat(ends - 1, rows))
        seconds = histories.time[clicks] // 1000 - np.repeat(histories.time[starts] // 1000, rows)
        tokens = histories.token[clicks].astype(np.int32)
        inputs = tokens * DURATION_BUCKETS + duration_bucket(histories.duration[clicks])
        first = offsets_of(rows)[:-1]
        chunk = Chunk(rows, *map(self._send, (first, first + ends - starts - 1, seconds.astype(np.int32))))
        return self._send(inputs), chunk

    def _send(self, array: np.ndarray) -> Tensor:
        """Copy to the device. From pinned memory that does not block, so the CPU packs while the GPU works."""
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor


class _PackedBlock:
    """A block's weights in the engine's precision."""

    def __init__(self, block: Any, dtype: torch.dtype) -> None:
        u, v, q, k = block.uvqk.weight.chunk(4)
        weights = block.uvqk.weight, torch.cat([u, q]), torch.cat([v, k]), block.out.weight
        self.uvqk, self.uq, self.vk, self.out = (projection(weight.to(dtype)) for weight in weights)
        self.biases = Biases(block.position_bias.data, block.time_bias.data)


def projection(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """x to x @ weight.T, by the fastest route that this build of torch has."""
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if weight.is_cpu and has_onednn and (weight.dtype != torch.bfloat16 or has_bf16(weight.device)):
        # These operators are private, so another release of torch may lack them or take other arguments.
        with suppress(AttributeError, RuntimeError, TypeError):
            return _packed_projection(weight)
    return partial(F.linear, weight=weight)


def _packed_projection(weight: Tensor) -> Callable[[Tensor], Tensor]:
    """Lay the weights out once, for oneDNN. F.linear does so on every call, and its fp32 MKL is half as fast on AMD."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), TOKEN_BUDGET["cpu"])

    def project(x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, packed, None, "none", [], "")

    project(weight[:1])  # fail here, where there is another way, and not in the middle of scoring
    return project
