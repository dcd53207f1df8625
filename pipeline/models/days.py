"""Histories by local day: the cases that a day-ahead predictor learns from and is judged on."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta, tzinfo

import numpy as np

from pipeline.cutoff import end_of_day, epoch_ms
from pipeline.models.histories import Histories

EPOCH = date(1970, 1, 1)
DAY_MS = 86_400_000


def day_number(day: date) -> int:
    return (day - EPOCH).days


def date_of(number: int) -> date:
    return EPOCH + timedelta(number)


def local_days(time: np.ndarray, zone: tzinfo) -> np.ndarray:
    """The day number of each epoch millisecond."""
    if not len(time):
        return time
    utc_day = time // DAY_MS
    first = int(utc_day.min()) - 1
    ends = np.array([epoch_ms(end_of_day(date_of(day), zone)) for day in range(first, utc_day.max() + 1)])
    place = utc_day - first
    return utc_day - (time < ends[place - 1]) + (time >= ends[place])


def day_starts(histories: Histories, days: np.ndarray) -> np.ndarray:
    """The first click of each of each user's days."""
    is_first = np.diff(days, prepend=days[:1] - 1) != 0
    is_first[histories.starts[histories.lengths > 0]] = True
    return np.flatnonzero(is_first)


@dataclass(frozen=True)
class Cases:
    """Each is a user and a day with clicks. A predictor may see the clicks from `start` up to `end`, all before it."""

    users: Histories
    user: np.ndarray
    day: np.ndarray
    start: np.ndarray
    end: np.ndarray
    clicks: np.ndarray  # (cases, tokens) on the day

    @classmethod
    def of(cls, users: Histories, tokens: int, zone: tzinfo, length: int, lookback_days: int) -> "Cases":
        """A case for each day on which a user came back. It sees what the round of the night before would have had."""
        days = local_days(users.time, zone)
        owner = users.user
        first = day_starts(users, days)
        visit = np.repeat(np.arange(len(first)), np.diff(first, append=len(days)))
        clicks = np.bincount(visit * tokens + users.token, minlength=len(first) * tokens).reshape(-1, tokens)
        user_and_day = (owner << 20) + days  # one sorted key
        start = np.maximum(np.searchsorted(user_and_day, user_and_day[first] - lookback_days), first - length)
        return cls(users, owner[first], days[first], start, first, clicks).where(start < first)

    def __len__(self) -> int:
        return len(self.user)

    def where(self, keep: np.ndarray | slice) -> "Cases":
        return Cases(self.users, *(field[keep] for field in (self.user, self.day, self.start, self.end, self.clicks)))

    def chunks(self, size: int = 4096) -> Iterator["Cases"]:
        """The cases, a few at a time. Their histories overlap, so all of them at once would fill the memory."""
        return (self.where(slice(first, first + size)) for first in range(0, len(self), size))

    @property
    def histories(self) -> Histories:
        return self.users.spans(self.start, self.end)

    @property
    def shares(self) -> np.ndarray:
        return self.clicks / self.clicks.sum(axis=1, keepdims=True)
