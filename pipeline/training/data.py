"""Training data on disk, read one file at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.errors import InputError
from pipeline.models.bundle import Facts
from pipeline.models.histories import Histories


@dataclass(frozen=True)
class Period:
    """Days from `first` train, and days from `validation` up to the cutoff validate."""

    first: date
    validation: date
    cutoff: Cutoff
    lookback_days: int

    @classmethod
    def split(cls, days: list[date], cutoff: Cutoff, validation_days: int | None, lookback_days: int) -> "Period":
        """Validation takes the last of the `days` that have clicks: by default a sixth of them, up to 14."""
        validation_days = validation_days or min(max(len(days) // 6, 1), 14)
        if len(days) <= validation_days:
            raise InputError(
                f"The log has clicks on {len(days)} of the days up to {cutoff.day}, and training keeps "
                f"{validation_days} for validation. Choose a later day, or lower training.validation_days."
            )
        return cls(days[0], days[-validation_days], cutoff, lookback_days)

    def facts(self, kind: str, config: dict[str, Any], metrics: dict[str, Any], **of_kind: Any) -> Facts:
        """Of a bundle that was trained on this period."""
        return Facts(kind, config, self.cutoff.zone.key, str(self.first), str(self.cutoff.day), metrics, **of_kind)

    @property
    def validation_start(self) -> int:
        return epoch_ms(self.cutoff.start_of(self.validation))


@dataclass(frozen=True)
class HistoryFiles:
    read_file: Callable[[str], pa.Table]
    paths: list[str]
    tokens: list[str]

    def read(self, rng: np.random.Generator | None = None) -> Iterator[Histories]:
        return map(Histories.from_arrow, self._batches(rng))

    def read_with_ids(self) -> Iterator[tuple[np.ndarray, Histories]]:
        return ((np.array(batch["user_id"]), Histories.from_arrow(batch)) for batch in self._batches())

    def _batches(self, rng: np.random.Generator | None = None) -> Iterator[pa.RecordBatch]:
        for path in self.paths if rng is None else rng.permutation(self.paths).tolist():
            yield from filter(len, self.read_file(path).combine_chunks().to_batches())


@dataclass(frozen=True)
class HistoriesInMemory:
    users: Histories
    tokens: list[str]

    def read(self, rng: np.random.Generator | None = None) -> Iterator[Histories]:
        yield self.users
