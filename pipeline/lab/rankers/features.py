"""From lists to tensors. This is the one place that decides what a neural ranker knows, and when."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pipeline.lab.impressions.log import NEVER, ImpressionLog
from pipeline.models.hstu import duration_bucket

HISTORY = 50
RECENT = 10  # a history is never narrower than this, so that its last clicks do not depend on the batch
AGE_BUCKETS = 20  # not yet published, then under 2 minutes, under 4, ... and half a year or more
CALENDAR_SIZES = (12, 31, 7, 24, 60)  # month, day, weekday, hour, minute

_TITLE_WORDS = 20
_MOST_NAMES = 200_000  # of each kind
_SAMPLED_ITEMS = 256
_NEAREST_PUBLISHED = 300
_NEARBY_DRAWS = 2
_SESSION_GAP_SECONDS = 1800  # a longer gap says nothing about the time spent on the click before it


@dataclass(frozen=True)
class Vocabulary:
    """What training saw. Each is numbered from 1, and everything else is 0."""

    item_ids: list[str]
    modalities: list[str]
    words: list[str]
    traits: list[str]  # of profiles, as name=value

    @classmethod
    def of(cls, log: ImpressionLog, lists: np.ndarray) -> "Vocabulary":
        untimed = log.clicks.token[~log.timed & np.isin(log.clicks.user, log.user[lists])]
        met = np.concatenate([log.item[log.rows_of(lists)], untimed])
        items = log.items.iloc[np.unique(met)]
        traits = _traits(log.profiles.iloc[np.unique(log.user[lists])])
        return cls(
            _commonest(log.items.item_id.to_numpy()[met], 1),
            _commonest(items.modality, 1),
            _commonest(chain.from_iterable(items.words), 2),  # a word of one title would only be an id
            _commonest(traits.ravel(), 20),
        )


class Items(NamedTuple):
    """Distinct items, each encoded once however often it appears."""

    id: Tensor
    modality: Tensor
    words: Tensor  # (items, words)


class Places(NamedTuple):
    """Each (lists, places)."""

    item: Tensor  # a row of Items
    filled: Tensor
    age: Tensor  # a bucket
    published: Tensor  # (lists, places, 5) calendar rows, to be used only where age > 0


class ListBatch(NamedTuple):
    items: Items
    profile: Tensor  # (lists, traits)
    history: Places  # padded on the left
    dwell: Tensor  # a bucket for each click of the history
    clicked_at: Tensor  # (lists, places, 2) weekday and hour from 1, or 0 if unknown
    shown: Places
    # Only for training:
    clicked: Tensor | None = None
    sampled: Places | None = None  # from the catalogue, the same for every list
    nearby: Places | None = None  # published around a click, for lists in which nothing was skipped


class Features:
    def __init__(self, log: ImpressionLog, vocabulary: Vocabulary) -> None:
        self.log = log
        items = log.items
        number = {word: place for place, word in enumerate(vocabulary.words, 1)}
        titles = [[number[word] for word in words if word in number][:_TITLE_WORDS] for words in items.words]
        width = max(1, *map(len, titles))
        self.items = Items(
            _numbered(items.item_id.to_numpy(), vocabulary.item_ids),
            _numbered(items.modality.to_numpy(), vocabulary.modalities),
            torch.tensor([title + [0] * (width - len(title)) for title in titles]),
        )
        self._profiles = _numbered(_traits(log.profiles), vocabulary.traits)
        first_rows = np.cumsum((0, *CALENDAR_SIZES[:-1]))  # of each field, in one table
        self._published = _calendar(np.where(log.published == NEVER, 0, log.published), log) + first_rows
        self._clicked_at = np.vstack([(_calendar(log.clicks.time, log)[:, 2:4] + 1) * log.timed[:, None], [0, 0]])
        columns = log.clicks.token, log.clicks.time, log.clicks.duration, log.timed
        self._clicks = [np.append(column, 0) for column in columns]  # a last, empty click for padding to point at
        known = np.flatnonzero((self.items.id.numpy() > 0) & (log.published < NEVER))
        self._catalogue = known[np.argsort(log.published[known], kind="stable")]
        self._catalogue_place = np.zeros(len(items), int)
        self._catalogue_place[self._catalogue] = np.arange(len(known))

    def history_lengths(self, lists: np.ndarray) -> np.ndarray:
        log = self.log
        return np.minimum(log.clicks_before(lists, log.start[lists]) - log.clicks.offsets[log.user[lists]], HISTORY)

    def batch(self, lists: np.ndarray, rng: np.random.Generator | None = None) -> ListBatch:
        """The lists as tensors. With `rng` they are for training. Without, they hold no outcome of these lists."""
        log = self.log
        now = log.start[lists, None]
        lengths = self.history_lengths(lists)
        back = np.arange(-max(lengths.max(), RECENT), 0)
        in_history = back >= -lengths[:, None]
        clicks = np.where(in_history, log.clicks_before(lists, log.start[lists])[:, None] + back, -1)
        place = np.arange(log.sizes[lists].max())
        in_list = place < log.sizes[lists, None]
        rows = log.offsets[lists, None] + place * in_list
        groups = {"history": (self._clicks[0][clicks], in_history), "shown": (log.item[rows], in_list)}
        if rng:
            clicked = log.clicked[rows] & in_list
            groups |= self._negatives(log.item[rows], clicked, (in_list & ~clicked).any(axis=1), now, rng)
        distinct = np.unique(np.concatenate([item.ravel() for item, _ in groups.values()]))
        return ListBatch(
            Items(*(column[distinct] for column in self.items)),
            self._profiles[log.user[lists]],
            dwell=torch.from_numpy(self._dwell(clicks, now)),
            clicked_at=torch.from_numpy(self._clicked_at[clicks]),
            clicked=torch.from_numpy(clicked) if rng else None,
            **{name: self._places(*group, distinct, now) for name, group in groups.items()},
        )

    def ages(self, item: np.ndarray, now: np.ndarray) -> Tensor:
        # Where the publish time is the item's first showing, it may still lie ahead.
        minutes = (now - self.log.published[item]) / 60_000
        return torch.from_numpy(np.where(minutes < 0, 0, np.frexp(minutes.clip(1, 2 ** (AGE_BUCKETS - 2)))[1]))

    def _places(self, item: np.ndarray, filled: np.ndarray, distinct: np.ndarray, now: np.ndarray) -> Places:
        row = torch.from_numpy(np.searchsorted(distinct, item))
        return Places(row, torch.from_numpy(filled), self.ages(item, now), torch.from_numpy(self._published[item]))

    def _dwell(self, clicks: np.ndarray, now: np.ndarray) -> np.ndarray:
        """The logged duration, as far as it had run by `now`, or else the gap to the next click."""
        _, time, duration, timed = (column[clicks] for column in self._clicks)
        gap = np.diff(time, append=now + 1000 * _SESSION_GAP_SECONDS) / 1000
        estimate = np.where((timed > 0) & (gap < _SESSION_GAP_SECONDS), gap, np.nan)
        return duration_bucket(np.where(np.isnan(duration), estimate, np.minimum(duration, (now - time) / 1000)))

    def _negatives(
        self, shown: np.ndarray, clicked: np.ndarray, has_skip: np.ndarray, now: np.ndarray, rng: np.random.Generator
    ) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        def not_clicked(item: np.ndarray) -> np.ndarray:
            return ~(np.where(clicked, shown, -1)[:, :, None] == item[:, None, :]).any(axis=1)

        sampled = rng.choice(self._catalogue, (1, _SAMPLED_ITEMS))
        around = self._catalogue_place[shown[np.arange(len(shown)), clicked.argmax(axis=1)], None]
        steps = rng.integers(_NEAREST_PUBLISHED, size=(len(shown), _NEARBY_DRAWS)) - _NEAREST_PUBLISHED // 2
        nearby = self._catalogue[(around + steps).clip(0, len(self._catalogue) - 1)]
        return {
            "sampled": (sampled, not_clicked(sampled) & (self.log.published[sampled] <= now)),
            "nearby": (nearby, not_clicked(nearby) & ~has_skip[:, None]),
        }


def _commonest(names: Iterable[str], fewest: int) -> list[str]:
    return sorted(name for name, count in Counter(names).most_common(_MOST_NAMES) if count >= fewest)


def _numbered(names: np.ndarray, known: list[str]) -> Tensor:
    return torch.from_numpy(pd.Index(known, dtype=object).get_indexer(names.ravel()).reshape(names.shape) + 1)


def _traits(profiles: pd.DataFrame) -> np.ndarray:
    return np.array([f"{name}=" for name in profiles], object) + profiles.fillna("").to_numpy(object)


def _calendar(time: np.ndarray, log: ImpressionLog) -> np.ndarray:
    local = pd.to_datetime(time, unit="ms", utc=True).tz_convert(log.zone)
    return np.stack([local.month - 1, local.day - 1, local.weekday, local.hour, local.minute], axis=1).astype(int)
