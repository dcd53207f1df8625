"""Training data on disk, read one file at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow.parquet as pq
from pyarrow import fs

from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.models.histories import Histories


@dataclass(frozen=True)
class Period:
    """Days from `first` train, and days from `validation` up to the cutoff validate."""

    first: date
    validation: date
    cutoff: Cutoff

    @property
    def validation_start(self) -> int:
        return epoch_ms(self.cutoff.start_of(self.validation))


@dataclass(frozen=True)
class HistoryFiles:
    filesystem: fs.FileSystem
    paths: list[str]
    tokens: list[str]

    def read(self, rng: np.random.Generator | None = None) -> Iterator[Histories]:
        for path in self.paths if rng is None else rng.permutation(self.paths).tolist():
            table = pq.ParquetFile(path, filesystem=self.filesystem).read().combine_chunks()
            yield from map(Histories.from_arrow, table.to_batches())
