"""The counts head: a learned correction to the statistical predictor, from counts alone."""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.models.histories import Histories
from pipeline.models.statistical import Statistical
from pipeline.models.summary import VIEWS, Summary, summarise

COUNTS = "counts."  # starts the names of its weights in a bundle

_WIDTH = 64
_DROPOUT = 0.1


class CountsHead(nn.Module):
    def __init__(self, tokens: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(VIEWS * (tokens + 1), _WIDTH)
        self.dropout = nn.Dropout(_DROPOUT)
        self.out = nn.Linear(_WIDTH, tokens + VIEWS)
        # It starts as the statistical answer, and learns only the correction.
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, summary: Summary) -> Tensor:
        """(users, tokens) logits: the answer so far, a shift for each token, and each view as far as it is trusted."""
        views = summary.views.to(self.out.weight.dtype)
        ratios = views[:, :, :-1]
        hidden = self.dropout(F.silu(self.hidden(views.flatten(1))))
        shift, trust = self.out(hidden).split([ratios.shape[2], VIEWS], dim=1)
        return summary.log_shares + shift + (trust[:, :, None] * ratios).sum(dim=1)

    def loss(self, batch: tuple[Summary, Tensor]) -> Tensor:
        summary, next_day = batch
        return F.cross_entropy(self(summary), next_day)


@dataclass(frozen=True)
class CountsPredictor:
    """The statistical predictor, corrected by a counts head if there is one."""

    statistical: Statistical
    zone: tzinfo
    head: CountsHead | None = None

    @torch.no_grad()
    def summarise(self, histories: Histories) -> Summary:
        summary = summarise(histories, self.statistical, self.zone)
        if self.head is None:
            return summary
        return summary._replace(log_shares=self.head(summary).log_softmax(dim=-1).float())

    def predict(self, histories: Histories) -> np.ndarray:
        return self.summarise(histories).log_shares.softmax(dim=-1).numpy()
