"""HSTU (Zhai et al., 2024) with a next-click and a day-ahead head: the padded pass, for training and reference."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.models.histories import Histories
from pipeline.models.presets import HstuConfig
from pipeline.models.summary import ENCODER_VIEWS, Summary

TIME_BUCKETS = 129
TIME_BUCKET_WIDTH = 0.301  # in ln(seconds)
DURATION_BUCKETS = 14  # unknown, then under 2 s, under 4 s, ... and 4096 s or more
NORM_EPS = 1e-6
NO_TARGET = -100
_DAY_HEAD_WIDTH = 64


class Clicks(NamedTuple):
    """Each (batch, length), padded on the right."""

    token: Tensor
    duration_bucket: Tensor
    seconds: Tensor  # since the row's first click

    @classmethod
    def gather(cls, histories: Histories, clicks: np.ndarray, device: torch.device | str = "cpu") -> "Clicks":
        seconds = histories.time[clicks] // 1000
        columns = histories.token[clicks], duration_bucket(histories.duration[clicks]), seconds - seconds[:, :1]
        return cls(*(torch.from_numpy(column.astype(np.int32)).to(device) for column in columns))


class Batch(NamedTuple):
    clicks: Clicks
    size: int  # clicks without the padding
    next_token: Tensor  # (batch, length), NO_TARGET where there is nothing to learn
    ends_day: Tensor  # (batch, length), true at a user's last click of a day if they come back
    summary: Summary  # at each of those clicks
    next_day: Tensor  # (day ends, tokens) the shares of the day on which they come back

    def to(self, device: torch.device) -> "Batch":
        tensors = {name: getattr(self, name).to(device) for name in ("next_token", "ends_day", "summary", "next_day")}
        return self._replace(clicks=Clicks(*(column.to(device) for column in self.clicks)), **tensors)


def duration_bucket(seconds: np.ndarray) -> np.ndarray:
    _, exponent = np.frexp(np.clip(seconds, 1, 2 ** (DURATION_BUCKETS - 2)))  # floor(log2) + 1, exactly
    return np.where(np.isnan(seconds), 0, exponent)


def time_bucket(gap_seconds: Tensor) -> Tensor:
    return gap_seconds.float().clamp_(min=1).log_().div_(TIME_BUCKET_WIDTH).int().clamp_(max=TIME_BUCKETS - 1)


def lookup(table: Tensor, index: Tensor) -> Tensor:
    """table[index], several times faster in both directions."""
    return table.index_select(0, index.flatten()).view(index.shape)


class Block(nn.Module):
    def __init__(self, config: HstuConfig) -> None:
        super().__init__()
        self.config = config
        self.uvqk = nn.Linear(config.width, 4 * config.width, bias=False)
        self.out = nn.Linear(config.width, config.width, bias=False)
        self.position_bias = nn.Parameter(0.02 * torch.randn(config.max_length))
        self.time_bias = nn.Parameter(0.02 * torch.randn(TIME_BUCKETS))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, distance: Tensor, gap: Tensor) -> Tensor:
        """x: (batch, length, width). distance: (length, length). gap: (batch, length, length) time buckets."""
        u, *vqk = F.silu(self.uvqk(self.norm(x))).chunk(4, dim=-1)
        v, q, k = (part.unflatten(-1, (self.config.heads, -1)).transpose(1, 2) for part in vqk)
        bias = lookup(self.position_bias, distance) + lookup(self.time_bias, gap)
        # Divide by the trained length, not the batch's: a user's score must not depend on their batch mates.
        weights = F.silu(q @ k.mT + bias[:, None]).tril() / self.config.max_length  # (batch, heads, length, length)
        attended = (weights @ v).transpose(1, 2).flatten(2)
        return x + self.out(self.dropout(self.norm(attended)) * u)

    def norm(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, (self.config.width,), eps=NORM_EPS)


class Hstu(nn.Module):
    def __init__(self, config: HstuConfig) -> None:
        super().__init__()
        self.config = config
        self.token = nn.Embedding(config.tokens, config.width)
        self.duration = nn.Embedding(DURATION_BUCKETS, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))
        self.log_scale = nn.Parameter(torch.tensor(math.log(5)))
        self.day_hidden = nn.Linear(config.width + ENCODER_VIEWS * (config.tokens + 1), _DAY_HEAD_WIDTH)
        self.day_out = nn.Linear(_DAY_HEAD_WIDTH, config.tokens)
        # The day-ahead head starts as the summary's answer, and learns only the correction.
        nn.init.zeros_(self.day_out.weight)
        nn.init.zeros_(self.day_out.bias)
        nn.init.normal_(self.token.weight, std=0.3)
        nn.init.normal_(self.duration.weight, std=0.1)

    def forward(self, clicks: Clicks) -> Tensor:
        """(batch, length, width): the state after each click."""
        x = self.dropout(self.token(clicks.token) + self.duration(clicks.duration_bucket))
        position = torch.arange(x.shape[1], device=x.device)
        distance = (position[:, None] - position).clamp(min=0)
        # Gaps run from click i itself. The paper's code uses the next click's time, which a batch job cannot know.
        gap = time_bucket(clicks.seconds[:, :, None] - clicks.seconds[:, None, :])
        for block in self.blocks:
            x = block(x, distance, gap)
        return x

    def next_click_logits(self, state: Tensor) -> Tensor:
        return self.log_scale.exp() * F.normalize(state, dim=-1) @ F.normalize(self.token.weight, dim=-1).T

    def day_logits(self, state: Tensor, summary: Summary) -> Tensor:
        known = torch.cat([F.normalize(state, dim=-1), summary.views[:, :ENCODER_VIEWS].flatten(1)], dim=-1)
        return summary.log_shares + self.day_out(self.dropout(F.silu(self.day_hidden(known))))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Each head's cross-entropy at each of its targets."""
        state = self(batch.clicks)
        asked = batch.next_token != NO_TARGET
        next_click = F.cross_entropy(self.next_click_logits(state)[asked], batch.next_token[asked], reduction="none")
        day = F.cross_entropy(self.day_logits(state[batch.ends_day], batch.summary), batch.next_day, reduction="none")
        return {"next_click": next_click, "day": day}
