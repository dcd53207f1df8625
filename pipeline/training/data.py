"""Training data on disk, read one file at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np
import pyarrow as pa

from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.errors import InputError
from pipeline.models.bundle import Facts
from pipeline.models.days import Cases, day_number
from pipeline.models.histories import Histories
from pipeline.models.presets import SEQUENCE_LENGTH
from pipeline.training.processes import process_count, process_rank


@dataclass(frozen=True)
class TrainingPeriod:
    """Days from `first` train, and days from `validation` up to the cutoff validate."""

    first: date
    validation: date
    cutoff: Cutoff
    lookback_days: int

    @classmethod
    def split(cls, days: list[date], cutoff: Cutoff, validation_days: int | None, lookback_days: int) -> Self:
        """Validation takes the last of the `days` that have clicks: by default a sixth of them, up to 14."""
        validation_days = validation_days or min(max(len(days) // 6, 1), 14)
        if len(days) <= validation_days:
            raise InputError(
                f"The log has clicks on {len(days)} of the days up to {cutoff.day}, and training keeps "
                f"{validation_days} for validation. Choose a later day, or lower training.validation_days."
            )
        return cls(days[0], days[-validation_days], cutoff, lookback_days)

    def facts(self, kind: str, config: dict[str, Any], metrics: dict[str, Any], **of_kind: Any) -> Facts:
        return Facts(kind, config, self.cutoff.zone.key, str(self.first), str(self.cutoff.day), metrics, **of_kind)

    @property
    def validation_start(self) -> int:
        return epoch_ms(self.cutoff.start_of(self.validation))


@dataclass(frozen=True)
class HistoryFiles:
    read_file: Callable[[str], pa.Table]
    paths: list[str]

    def read(self, rng: np.random.Generator | None) -> Iterator[Histories]:
        return map(Histories.from_arrow, self._batches(rng))

    def read_with_ids(self) -> Iterator[tuple[np.ndarray, Histories]]:
        return ((np.array(batch["user_id"]), Histories.from_arrow(batch)) for batch in self._batches())

    def _batches(self, rng: np.random.Generator | None = None) -> Iterator[pa.RecordBatch]:
        for path in self.paths if rng is None else rng.permutation(self.paths).tolist():
            yield from filter(len, self.read_file(path).combine_chunks().to_batches())


@dataclass(frozen=True)
class TrainingData:
    read: Callable[[np.random.Generator | None], Iterable[Histories]]  # a file at a time, shuffled by any generator
    tokens: list[str]
    period: TrainingPeriod

    @property
    def validation_day(self) -> int:
        return day_number(self.period.validation)

    def cases(self, users: Histories) -> Cases:
        return Cases.of(users, len(self.tokens), self.period.cutoff.zone, SEQUENCE_LENGTH, self.period.lookback_days)

    def all_cases(self) -> Iterator[Cases]:
        return map(self.cases, self.read(None))

    def training_cases(self) -> Iterator[Cases]:
        return (cases.where(cases.day < self.validation_day) for cases in self.all_cases())

    def training_part(self, users: Histories) -> Histories:
        return users.where(users.time < self.period.validation_start)

    def own_users(self, rng: np.random.Generator | None = None) -> Iterator[Histories]:
        """This process's share of each file."""
        own = slice(process_rank(), None, process_count())
        return (users.of_users(own) for users in self.read(rng))


def first_chunks(cases: Iterable[Cases], most: int) -> Iterator[Cases]:
    """About `most` cases. Files hold users at random, so the first few of a large log are a fair sample."""
    count = 0
    for chunk in (chunk for in_file in cases for chunk in in_file.chunks()):
        yield chunk
        if (count := count + len(chunk)) >= most:
            return
