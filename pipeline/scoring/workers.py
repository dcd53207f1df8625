"""What Spark's Python workers run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from pipeline import revisions
from pipeline.artefacts.manifests import CHANGE
from pipeline.columns import to_lists
from pipeline.digest import digest
from pipeline.models.histories import Histories, Predictor
from pipeline.scoring.gpus import claim_gpu
from pipeline.workdir.bundles import BundleRegistry


@dataclass(frozen=True)
class Scorer:
    """Says what to score with. It travels to the workers in place of the weights, which each of them reads once."""

    workdir: str
    bundles: BundleRegistry = field(compare=False)  # it brings the way to the storage, which only the driver was told
    bundle_id: str
    head: str
    precision: str
    kernels: str

    @property
    def key(self) -> str:
        """Names this way of scoring. Once nothing is "auto", equal keys give equal scores for equal sequences."""
        own = [revisions.BF16_KERNELS] if (self.precision, self.kernels) == ("bf16", "native") else []
        return digest(self.bundle_id, self.head, self.precision, self.kernels, revisions.SCORES, *own)

    def score(self, batches: Iterator[pa.RecordBatch], tokens: list[str], threads: int) -> Iterator[pa.RecordBatch]:
        import torch

        # Left alone, every worker would start a thread for each of the machine's cores.
        torch.set_num_threads(threads)
        for sequences in batches:
            predictor, known = _load(self, _assigned_gpu())
            probabilities = predictor.predict(Histories.from_arrow(sequences).renumbered(tokens, known))
            kept = sequences.select(["user_id", "sequence_hash", CHANGE])
            yield kept.append_column("probabilities", to_lists(probabilities.astype(np.float32)))

    def choices(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The precision and the kernels that this worker would score with."""
        from pipeline.scoring.predictors import HstuPredictor

        for _ in batches:
            predictor, _ = _load(self, _assigned_gpu())
            assert isinstance(predictor, HstuPredictor)
            engine = predictor.engine
            yield pa.record_batch({"precision": [engine.precision], "kernels": [engine.kernels.name]})


def _assigned_gpu() -> str | None:
    task = TaskContext.get()
    gpu = task.resources().get("gpu") if task else None
    return gpu.addresses[0] if gpu else None


@lru_cache(maxsize=4)
def _load(scorer: Scorer, gpu: str | None) -> tuple[Predictor, list[str]]:
    import torch

    from pipeline.scoring.predictors import load_predictor

    index = claim_gpu(gpu) if gpu else None  # first, since asking torch about CUDA settles which devices it sees
    bundle = scorer.bundles.read(scorer.bundle_id)
    with torch.cuda.device(index if index is not None and torch.cuda.is_available() else -1):
        return load_predictor(bundle, scorer.head, scorer.precision, scorer.kernels), bundle.tokens
