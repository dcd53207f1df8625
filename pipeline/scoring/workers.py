"""What Spark's Python workers run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from pipeline.columns import to_lists
from pipeline.config.model import ModelSettings
from pipeline.models.histories import Histories, Predictor
from pipeline.workdir import Workdir


@dataclass(frozen=True)
class Scorer:
    """Travels to the workers in place of the weights, which each of them reads once from the workdir."""

    workdir: str
    bundle_id: str
    model: ModelSettings
    threads: int

    def score(self, batches: Iterator[pa.RecordBatch], tokens: list[str]) -> Iterator[pa.RecordBatch]:
        for sequences in batches:
            predictor, known = _load(self, _assigned_gpu())
            probabilities = predictor.predict(Histories.from_arrow(sequences).renumbered(tokens, known))
            kept = sequences.select(["user_id", "sequence_hash"])
            yield kept.append_column("probabilities", to_lists(probabilities.astype(np.float32)))


def _assigned_gpu() -> str | None:
    task = TaskContext.get()
    gpu = task.resources().get("gpu") if task else None
    return gpu.addresses[0] if gpu else None


@lru_cache(maxsize=4)
def _load(scorer: Scorer, gpu: str | None) -> tuple[Predictor, list[str]]:
    import torch

    from pipeline.scoring.predictors import load_predictor

    # Left alone, every worker would start a thread for each of the machine's cores.
    torch.set_num_threads(scorer.threads)
    bundle = Workdir(scorer.workdir).bundles.read(scorer.bundle_id)
    with torch.cuda.device(int(gpu) if gpu and torch.cuda.is_available() else -1):
        return load_predictor(bundle, scorer.model.head, scorer.model.precision, scorer.model.kernels), bundle.tokens
