"""SDM (Lv et al., 2019): a retriever that blends the latest clicks with long-term taste."""

import torch
from torch import Tensor, nn

from pipeline.lab.rankers import layers
from pipeline.lab.rankers.features import AGE_BUCKETS, RECENT, Items, ListBatch, Vocabulary
from pipeline.lab.rankers.layers import DROPOUT, WIDTH, AdditivePool, SelfAttention, dot, embedding, masked_softmax


class Sdm(nn.Module):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.id, self.modality = embedding(len(vocabulary.item_ids)), embedding(len(vocabulary.modalities))
        self.word, self.trait = embedding(len(vocabulary.words)), embedding(len(vocabulary.traits))
        self.profile = nn.Linear(WIDTH, WIDTH)  # its bias is the user vector of a log without profiles
        self.short_input = nn.Linear(WIDTH, WIDTH)
        self.lower, self.upper = (nn.GRU(WIDTH, WIDTH, batch_first=True) for _ in range(2))
        self.short_attention, self.norm = SelfAttention(), nn.LayerNorm(WIDTH)
        self.item_pool, self.modality_pool = AdditivePool(2 * WIDTH), AdditivePool(2 * WIDTH)
        self.long_output = nn.Linear(2 * WIDTH, WIDTH, bias=False)  # so that an empty long history gives zero
        self.gate = nn.Linear(3 * WIDTH, WIDTH)
        self.age = embedding(AGE_BUCKETS)  # without it, items of the training days would crowd out new ones
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, batch: ListBatch) -> Tensor:
        """(lists, places) scores."""
        items = self._items(batch.items)
        return self._scores(self._users(batch, items), items[batch.shown.item], batch.shown.age)

    def loss(self, batch: ListBatch) -> Tensor:
        assert batch.clicked is not None and batch.sampled
        items = self._items(batch.items)
        users = self._users(batch, items)
        shown = self._scores(users, items[batch.shown.item], batch.shown.age)
        sampled = self._scores(users, items[batch.sampled.item], batch.sampled.age)
        return layers.softmax_loss(shown, batch.clicked, sampled, batch.sampled.filled)

    def retrieve(self, batch: ListBatch, catalogue: Items, ages: Tensor) -> Tensor:
        """(lists, items) scores."""
        return self._scores(self._users(batch, self._items(batch.items)), self._items(catalogue)[None], ages)

    def _scores(self, users: Tensor, items: Tensor, ages: Tensor) -> Tensor:
        return dot(items, users) + (users @ self.age.weight.T).gather(1, ages.long())

    def _items(self, items: Items) -> Tensor:
        words = layers.mean_word(self.word, items.words)
        return self.id(layers.id_dropout(items.id, self.training)) + self.modality(items.modality) + words

    def _users(self, batch: ListBatch, items: Tensor) -> Tensor:
        """(lists, width)"""
        user = torch.tanh(self.profile(self.trait(batch.profile).sum(dim=1)))
        clicks, mask = self.dropout(items[batch.history.item]), batch.history.filled
        short = self._short(user, clicks[:, -RECENT:], mask[:, -RECENT:])
        modalities = self.modality(batch.items.modality)[batch.history.item]
        long = self._long(user, clicks[:, :-RECENT], modalities[:, :-RECENT], mask[:, :-RECENT])
        gate = torch.sigmoid(self.gate(torch.cat([user, short, long], dim=-1)))
        return gate * short + (1 - gate) * long

    def _short(self, user: Tensor, clicks: Tensor, mask: Tensor) -> Tensor:
        x = self.lower(torch.tanh(self.short_input(clicks)) * mask[..., None])[0]
        x = x + self.upper(self.dropout(x))[0]
        x = self.norm(self.short_attention(x, mask))
        # Without the profile itself, a user with no clicks would score every item alike.
        return user + layers.weighted_sum(masked_softmax(dot(x, user), mask), x)

    def _long(self, user: Tensor, clicks: Tensor, modalities: Tensor, mask: Tensor) -> Tensor:
        query = user[:, None].expand_as(clicks)
        pooled = self.item_pool(clicks, mask, query), self.modality_pool(modalities, mask, query)
        return torch.tanh(self.long_output(torch.cat(pooled, dim=-1)))
