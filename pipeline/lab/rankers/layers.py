"""What the neural rankers share. Masks are true at the positions that count."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH = 64
DROPOUT = 0.2
_HEADS = 4
_MASKED = -1e4  # finite, so that a row with no position gives no NaN


def embedding(rows: int, width: int = WIDTH) -> nn.Embedding:
    """An embedding for `rows` names numbered from 1. The unknown name, 0, stays at zero."""
    table = nn.Embedding(rows + 1, width, padding_idx=0)
    nn.init.normal_(table.weight[1:], std=0.1)
    return table


def mean_word(table: nn.Embedding, words: Tensor) -> Tensor:
    return F.embedding_bag(words, table.weight, padding_idx=0)


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """A softmax over the last dimension that is all zero where the mask is empty."""
    return logits.masked_fill(~mask, _MASKED).softmax(dim=-1) * mask


def weighted_sum(weights: Tensor, values: Tensor) -> Tensor:
    return (weights[..., None] * values).sum(dim=-2)


def dot(vectors: Tensor, query: Tensor) -> Tensor:
    """(lists, places) dot products, of (lists or 1, places, width) vectors with a (lists, width) query."""
    return query @ vectors[0].T if len(vectors) == 1 else (vectors * query[:, None]).sum(dim=-1)


def id_dropout(ids: Tensor, training: bool) -> Tensor:
    """Hides some ids in training, so that an item that has none yet is ranked by its content."""
    return ids * (torch.rand(ids.shape) > DROPOUT) if training else ids


def softmax_loss(scores: Tensor, clicked: Tensor, negatives: Tensor, is_negative: Tensor) -> Tensor:
    """The mean cross-entropy of each click against its list's negatives."""
    log_sum = negatives.masked_fill(~is_negative, _MASKED).logsumexp(dim=-1, keepdim=True)
    return F.softplus(log_sum - scores)[clicked].mean()


class SelfAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.MultiheadAttention(WIDTH, _HEADS, batch_first=True)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        hidden = ~mask & mask.any(dim=-1, keepdim=True)
        return x + self.heads(x, x, x, key_padding_mask=hidden, need_weights=False)[0]


class AdditivePool(nn.Module):
    """Weights are the softmax of v . tanh(W [value, context])."""

    def __init__(self, width: int = WIDTH) -> None:
        super().__init__()
        self.logit = nn.Sequential(nn.Linear(width, WIDTH), nn.Tanh(), nn.Linear(WIDTH, 1, bias=False))

    def forward(self, values: Tensor, mask: Tensor, *context: Tensor) -> Tensor:
        return weighted_sum(masked_softmax(self.logit(torch.cat([values, *context], dim=-1))[..., 0], mask), values)
