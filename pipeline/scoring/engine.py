"""The fast forward pass. It gives the state after each user's last click, as models/hstu.py would."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.models.devices import best_device, has_bf16
from pipeline.models.histories import Histories, length_batches, padded_clicks
from pipeline.models.hstu import NORM_EPS, TIME_BUCKETS, Clicks, Hstu, lookup, time_bucket

# A user's padded length depends on their own length alone, so their batch mates cannot change the arithmetic.
_LENGTH_STEP = 8
_TOKEN_BUDGET = {"cpu": 1024, "cuda": 131_072}  # on a CPU, what stays in cache
_MASKED = -60.0  # a bias that SiLU turns into nothing, without reaching slow denormal numbers


class Engine:
    def __init__(self, model: Hstu, precision: str = "auto", device: torch.device | None = None) -> None:
        self.device = device or best_device()
        bf16 = has_bf16(self.device) if precision == "auto" else precision == "bf16"
        self.dtype = torch.bfloat16 if bf16 else torch.float32
        self.model = model.to(self.device).eval().requires_grad_(False)
        self._blocks = [_Block(block, self.dtype) for block in model.blocks]

    @torch.inference_mode()
    def last_states(self, histories: Histories) -> Tensor:
        """(users, width), zero for a user without clicks. Histories must fit the model's length."""
        states = torch.zeros(len(histories), self.model.config.width, device=self.device)
        starts, ends = histories.offsets[:-1], histories.offsets[1:]
        for users, width in length_batches(histories.lengths, _TOKEN_BUDGET[self.device.type], _LENGTH_STEP):
            clicks = padded_clicks(starts[users], ends[users], min(width, self.model.config.max_length))
            last = torch.from_numpy(ends[users] - starts[users] - 1).to(self.device)
            states[users] = self._encode(Clicks.gather(histories, clicks, self.device), last)
        return states

    def _encode(self, clicks: Clicks, last: Tensor) -> Tensor:
        x = self.model.embed(clicks)
        position = torch.arange(x.shape[1], device=self.device)
        distance = position[:, None] - position
        gap = time_bucket(clicks.seconds[:, :, None] - clicks.seconds[:, None, :])
        gap.masked_fill_(distance < 0, TIME_BUCKETS)
        distance.clamp_(min=0)
        for block in self._blocks[:-1]:
            block.update_all(x, distance, gap)
        rows = torch.arange(len(x), device=self.device)
        return self._blocks[-1].last_only(x, (rows, last), distance[last], gap[rows, last])


class _Block:
    """A block's weights in the engine's precision. The residual stream stays in fp32."""

    def __init__(self, block: Any, dtype: torch.dtype) -> None:
        weights = {name: weight.to(dtype) for name, weight in block.state_dict().items()}
        config = block.config
        u, v, q, k = weights["uvqk.weight"].chunk(4)
        self.uvqk, self.uq, self.vk = weights["uvqk.weight"], torch.cat([u, q]), torch.cat([v, k])
        self.out = weights["out.weight"]
        self.position_bias = weights["position_bias"]
        self.time_bias = F.pad(weights["time_bias"], (0, 1), value=_MASKED)  # one more bucket is the causal mask
        self.heads, self.shape, self.dtype = config.heads, (config.width,), dtype
        # LayerNorm undoes the division by max_length, except in how much its epsilon weighs.
        self.attended_eps = NORM_EPS * config.max_length**2

    def update_all(self, x: Tensor, distance: Tensor, gap: Tensor) -> None:
        u, v, q, k = F.silu(F.linear(self._norm(x), self.uvqk), inplace=True).chunk(4, dim=-1)
        x += self._attend(u, v, q, k, distance, gap)

    def last_only(self, x: Tensor, last: tuple[Tensor, Tensor], distance: Tensor, gap: Tensor) -> Tensor:
        normed = self._norm(x)
        v, k = F.silu(F.linear(normed, self.vk), inplace=True).chunk(2, dim=-1)
        u, q = F.silu(F.linear(normed[last][:, None], self.uq), inplace=True).chunk(2, dim=-1)
        return x[last] + self._attend(u, v, q, k, distance[:, None], gap[:, None])[:, 0]

    def _norm(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.shape, eps=NORM_EPS).to(self.dtype)

    def _attend(self, u: Tensor, v: Tensor, q: Tensor, k: Tensor, distance: Tensor, gap: Tensor) -> Tensor:
        v, q, k = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2).contiguous() for part in (v, q, k))
        bias = lookup(self.time_bias, gap).add_(lookup(self.position_bias, distance))
        weights = F.silu((q @ k.mT).add_(bias[:, None]), inplace=True)
        attended = (weights @ v).transpose(1, 2).flatten(2)
        return F.linear(F.layer_norm(attended, self.shape, eps=self.attended_eps).mul_(u), self.out)
