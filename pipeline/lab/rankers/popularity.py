"""Decayed popularity: each click adds 1, and halves every half-life."""

from datetime import timedelta

import numpy as np

from pipeline.lab.impressions.log import ImpressionLog, TimeIndex


class DecayedCounts:
    def __init__(self, item: np.ndarray, time: np.ndarray, half_life: timedelta) -> None:
        """Clicks in any order, with times in epoch milliseconds."""
        order = np.lexsort((time, item))
        item, time = item[order], time[order]
        self._half_life = half_life.total_seconds() * 1000
        self._index = TimeIndex(item, time)
        by_item = np.split(time / self._half_life, np.flatnonzero(np.diff(item)) + 1)
        # In logarithms, which cannot overflow. Place 0 stands for no click.
        self._levels = np.concatenate([[-np.inf], *map(np.logaddexp2.accumulate, by_item)])
        self._item = np.concatenate([[-1], item])

    def read(self, item: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Each item's decayed count, from the clicks strictly before `time`."""
        latest = self._index.first_from(item, time)
        return np.exp2(np.where(self._item[latest] == item, self._levels[latest], -np.inf) - time / self._half_life)


class Popularity:
    retrieves = True

    def __init__(self, log: ImpressionLog, half_life: timedelta) -> None:
        self._log = log
        self._counts = DecayedCounts(log.clicks.token[log.timed], log.clicks.time[log.timed], half_life)

    def score(self, lists: np.ndarray) -> np.ndarray:
        log = self._log
        return self._counts.read(log.item[log.rows_of(lists)], np.repeat(log.start[lists], log.sizes[lists]))

    def score_catalogue(self, lists: np.ndarray) -> np.ndarray:
        return self._counts.read(np.arange(len(self._log.items)), self._log.start[lists, None])
