"""NRMS (Wu et al., 2019) with item age. It uses no item ids, so an item published a minute ago ranks properly."""

import torch
from torch import Tensor, nn

from pipeline.lab.rankers.features import AGE_BUCKETS, ListBatch, Vocabulary
from pipeline.lab.rankers.layers import DROPOUT, WIDTH, AdditivePool, SelfAttention, dot, embedding, softmax_loss


class Nrms(nn.Module):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.word, self.modality = embedding(len(vocabulary.words)), embedding(len(vocabulary.modalities))
        self.word_attention, self.word_pool = SelfAttention(), AdditivePool()
        self.click_attention, self.click_pool = SelfAttention(), AdditivePool()
        self.everyone = nn.Parameter(0.1 * torch.randn(WIDTH))  # the taste of a user with no clicks
        self.age = nn.Parameter(torch.zeros(AGE_BUCKETS))
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, batch: ListBatch) -> Tensor:
        """(lists, places) scores."""
        words, history = batch.items.words, batch.history
        title = self.word_pool(self.word_attention(self.dropout(self.word(words)), words > 0), words > 0)
        items = title + self.modality(batch.items.modality)
        clicks = self.click_attention(self.dropout(items[history.item]), history.filled)
        user = self.everyone + self.click_pool(clicks, history.filled)
        return dot(items[batch.shown.item], user) + self.age[batch.shown.age]

    def loss(self, batch: ListBatch) -> Tensor:
        assert batch.clicked is not None
        scores = self(batch)
        return softmax_loss(scores, batch.clicked, scores, batch.shown.filled & ~batch.clicked)
