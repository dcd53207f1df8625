"""Training data on disk, read one file at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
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
    lookback_days: int

    @property
    def validation_start(self) -> int:
        return epoch_ms(self.cutoff.start_of(self.validation))


@dataclass(frozen=True)
class HistoryFiles:
    filesystem: fs.FileSystem
    paths: list[str]
    tokens: list[str]

    def read(self, rng: np.random.Generator | None = None) -> Iterator[Histories]:
        return map(Histories.from_arrow, self._batches(rng))

    def read_with_ids(self) -> Iterator[tuple[np.ndarray, Histories]]:
        return ((np.array(batch["user_id"]), Histories.from_arrow(batch)) for batch in self._batches())

    def _batches(self, rng: np.random.Generator | None = None) -> Iterator[pa.RecordBatch]:
        for path in self.paths if rng is None else rng.permutation(self.paths).tolist():
            table = pq.ParquetFile(path, filesystem=self.filesystem).read()
            yield from filter(len, table.combine_chunks().to_batches())
