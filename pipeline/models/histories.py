"""Click histories of many users, in flat arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


@dataclass(frozen=True)
class Histories:
    """User u's clicks are those from offsets[u] up to offsets[u + 1], oldest first."""

    offsets: np.ndarray  # (users + 1,)
    token: np.ndarray  # (clicks,)
    time: np.ndarray  # (clicks,) epoch milliseconds
    duration: np.ndarray  # (clicks,) seconds, NaN where unknown

    @classmethod
    def from_arrow(cls, sequences: Any) -> "Histories":
        """From an Arrow record batch with the list columns token, time and duration."""
        lengths = sequences["token"].value_lengths().to_numpy()
        columns = (sequences[name].flatten().to_numpy(zero_copy_only=False) for name in ("token", "time", "duration"))
        return cls(offsets_of(lengths), *columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def user(self) -> np.ndarray:
        """(clicks,) whose click each one is."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def where(self, keep: np.ndarray) -> "Histories":
        """The same users with only the clicks that `keep` marks."""
        return Histories(offsets_of(keep)[self.offsets], self.token[keep], self.time[keep], self.duration[keep])

    def spans(self, starts: np.ndarray, ends: np.ndarray) -> "Histories":
        """One history for each span of clicks."""
        offsets = offsets_of(ends - starts)
        clicks = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], ends - starts)
        return Histories(offsets, self.token[clicks], self.time[clicks], self.duration[clicks])

    def latest(self, length: int) -> "Histories":
        if self.lengths.max(initial=0) <= length:
            return self
        return self.spans(np.maximum(self.offsets[:-1], self.offsets[1:] - length), self.offsets[1:])

    def followed_by(self, later: "Histories") -> "Histories":
        """The same users, each with their later clicks added."""
        places = np.repeat(self.offsets[1:], later.lengths)
        columns = (
            np.insert(getattr(self, name), places, getattr(later, name)) for name in ("token", "time", "duration")
        )
        return Histories(self.offsets + later.offsets, *columns)

    def renumbered(self, tokens: list[str], known: list[str]) -> "Histories":
        """Numbered by `known` instead of `tokens`, without the clicks that it lacks."""
        if tokens == known:
            return self
        token = np.array([known.index(name) if name in known else -1 for name in tokens])[self.token]
        return Histories(self.offsets, token, self.time, self.duration).where(token >= 0)


class Predictor(Protocol):
    def predict(self, histories: Histories) -> np.ndarray:
        """(users, tokens) probabilities. A row depends on the bundle and that user's history alone."""


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def padded_clicks(starts: np.ndarray, ends: np.ndarray, width: int) -> np.ndarray:
    """(spans, width) click numbers. Padding repeats a span's last click, which causal attention never looks at."""
    return np.minimum(starts[:, None] + np.arange(width), ends[:, None] - 1)


def length_batches(lengths: np.ndarray, token_budget: int, step: int) -> Iterator[tuple[np.ndarray, int]]:
    """Rows that round up to the same multiple of `step`, and that width, within the budget. Skips empty rows."""
    widths = -(-lengths // step) * step
    for width in np.unique(widths[widths > 0]).tolist():
        rows = np.flatnonzero(widths == width)
        for batch in np.array_split(rows, -(-len(rows) // max(token_budget // width, 1))):
            yield batch, width
