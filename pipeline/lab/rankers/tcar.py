"""TCAR (Gong and Zhu, 2022), for anonymous sessions: it knows nothing of a user but their clicks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.lab.rankers import layers
from pipeline.lab.rankers.features import CALENDAR_SIZES, HISTORY, Items, ListBatch, Places, Vocabulary
from pipeline.lab.rankers.layers import DROPOUT, WIDTH, AdditivePool, dot, embedding, masked_softmax
from pipeline.models.hstu import DURATION_BUCKETS

_TIME_WIDTH = 16  # for each of the calendar's fields
_SKIP_WEIGHT = 1.0  # lambda


class Tcar(nn.Module):
    """Ranks by dwell time (positive feedback), skips (negative) and publish time (neutral). Each can be ablated."""

    def __init__(
        self, vocabulary: Vocabulary, positive: bool = True, negative: bool = True, neutral: bool = True
    ) -> None:
        super().__init__()
        self.positive, self.negative, self.neutral = positive, negative, neutral
        self.id, self.word = embedding(len(vocabulary.item_ids)), embedding(len(vocabulary.words))
        self.modality, self.position = embedding(len(vocabulary.modalities)), embedding(HISTORY, 2 * WIDTH)
        self.dwell = nn.Embedding(DURATION_BUCKETS, WIDTH)  # W2 dwell, as one table
        self.item_to_a, self.a = nn.Linear(2 * WIDTH, WIDTH), nn.Linear(WIDTH, 1, bias=False)
        self.weekday, self.hour = embedding(7, _TIME_WIDTH), embedding(24, _TIME_WIDTH)
        self.moment = nn.Sequential(nn.Linear(2 * _TIME_WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.Tanh())
        self.calendar = nn.Parameter(0.1 * torch.randn(sum(CALENDAR_SIZES), _TIME_WIDTH))
        self.time_pool = AdditivePool(len(CALENDAR_SIZES) * _TIME_WIDTH + WIDTH)
        self.everyone = nn.Parameter(0.1 * torch.randn(2 * WIDTH))  # the summary of a session with no clicks
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, batch: ListBatch) -> Tensor:
        """(lists, places) scores."""
        items = self._items(batch.items)
        return self._scores(items, batch.shown, *self._summaries(items, batch))

    def loss(self, batch: ListBatch) -> Tensor:
        assert batch.clicked is not None and batch.sampled and batch.nearby
        items = self._items(batch.items)
        content, time = self._summaries(items, batch)
        shown, sampled = (self._scores(items, places, content, time) for places in (batch.shown, batch.sampled))
        loss = layers.softmax_loss(shown, batch.clicked, sampled, batch.sampled.filled)
        if self.negative:
            # Centred, or the model could satisfy this term by lowering every score alike, which a softmax ignores.
            centred = items - items[batch.sampled.item[0]].mean(dim=0)
            negatives = torch.cat([batch.shown.item, batch.nearby.item], dim=1)
            skipped = torch.cat([batch.shown.filled & ~batch.clicked, batch.nearby.filled], dim=1)
            skip_likelihood = F.logsigmoid(1 - dot(centred[negatives], content))[skipped].sum()
            loss = loss - _SKIP_WEIGHT * skip_likelihood / batch.clicked.sum()
        return loss

    def _items(self, items: Items) -> Tensor:
        """(items, 2 x width): the id's embedding, then the content vector."""
        words = layers.mean_word(self.word, items.words)
        ids = self.id(layers.id_dropout(items.id, self.training))
        return torch.cat([ids, words + self.modality(items.modality)], dim=-1)

    def _summaries(self, items: Tensor, batch: ListBatch) -> tuple[Tensor, Tensor]:
        history, mask = batch.history, batch.history.filled
        content = items[history.item, WIDTH:]
        clicks = self.dropout(items[history.item]) + self.position(torch.arange(mask.shape[1], 0, -1))
        a = self.a(torch.sigmoid(self.item_to_a(clicks) + self.dwell(batch.dwell * self.positive)))[..., 0]
        moment = torch.cat([self.weekday(batch.clicked_at[..., 0]), self.hour(batch.clicked_at[..., 1])], dim=-1)
        b = (content * self.moment(moment)).sum(dim=-1)
        summary = self.everyone + layers.weighted_sum(masked_softmax(a, mask) + masked_softmax(b, mask), clicks)
        return summary, self.time_pool(self._publish_time(history), mask & (history.age > 0), content)

    def _publish_time(self, places: Places) -> Tensor:
        known = places.age > 0 if len(places.item) == len(places.age) else torch.ones_like(places.item)
        return F.embedding(places.published, self.calendar).flatten(-2) * (known * self.neutral)[..., None]

    def _scores(self, items: Tensor, places: Places, content: Tensor, time: Tensor) -> Tensor:
        return dot(items[places.item], content) + dot(self._publish_time(places), time)
