"""CPU kernels from native.c, compiled on first use for the processor at hand."""

import ctypes
import logging
import os
import shlex
import subprocess
import tempfile
from bisect import bisect_left
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.models.hstu import TIME_BUCKETS, time_bucket
from pipeline.models.presets import HstuConfig
from pipeline.scoring.kernels.portable import Biases, Chunk, JaggedKernels

_log = logging.getLogger(__name__)


class NativeKernels(JaggedKernels):
    name = "native"

    def __init__(self, config: HstuConfig, dtype: torch.dtype, library: ctypes.CDLL) -> None:
        super().__init__(config, dtype)
        self._library = library
        self._bucket_starts = _bucket_starts()

    @classmethod
    def build(cls, config: HstuConfig, dtype: torch.dtype) -> "NativeKernels | None":
        """Compile the kernels for this model and precision. Returns None where that fails."""
        macros = {"WIDTH": config.width, "HEADS": config.heads, "MAX_LENGTH": config.max_length}
        macros["BF16"] = int(dtype == torch.bfloat16)
        flags = (f"-D{name}={value}" for name, value in macros.items())
        library = _compile(os.environ.get("CC", "cc"), *flags)
        return cls(config, dtype, library) if library else None

    def prepare(self, chunk: Chunk) -> Any:
        lengths = torch.from_numpy(chunk.lengths.astype(np.int64))
        buckets = torch.empty(int((chunk.lengths * (chunk.lengths + 1) // 2).sum()), dtype=torch.uint8)
        self._call("time_buckets", len(lengths), lengths, chunk.seconds, self._bucket_starts, buckets)
        return lengths, buckets

    def add_and_norm(self, x: Tensor, delta: Tensor | None) -> Tensor:
        normed = torch.empty(x.shape, dtype=self.dtype)
        self._call("add_and_norm", len(x), x, 0 if delta is None else delta, normed)
        return normed

    def attend(self, chunk: Chunk, shared: Any, biases: Biases, u: Tensor, v: Tensor, q: Tensor, k: Tensor) -> Tensor:
        gated = torch.empty(u.shape, dtype=self.dtype)
        if self._call("attend", len(chunk.lengths), *shared, *biases, u, v, q, k, k.stride(0), len(q) < len(k), gated):
            raise MemoryError
        return gated

    def _call(self, name: str, *arguments: Tensor | int) -> int:
        words = (ctypes.c_void_p(a.data_ptr()) if isinstance(a, Tensor) else ctypes.c_int64(a) for a in arguments)
        return getattr(self._library, name)(*words)


@cache
def _compile(compiler: str, *flags: str) -> ctypes.CDLL | None:
    """Compile native.c, in about a second. Nothing is kept on disk, where another processor could pick it up."""
    source = Path(__file__).with_name("native.c")
    # Not -ffast-math, which would simplify away the rounding in silu().
    options = ["-O3", "-march=native", "-ffp-contract=fast", "-fno-math-errno", "-shared", "-fPIC", *flags]
    try:
        program, *own = shlex.split(compiler)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            library = f"{folder}/native.so"
            subprocess.run([program, *options, *own, source, "-o", library], check=True, capture_output=True)
            return ctypes.CDLL(library)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        cause = "it failed" if isinstance(error, subprocess.CalledProcessError) else error
        message = 'Scoring without the fused kernels, which is slower. "%s" could not build them: %s'
        _log.warning(message, compiler, cause)
        return None


@cache
def _bucket_starts() -> Tensor:
    """The smallest gap in each time bucket, found from the model's own function so that the two cannot disagree."""

    def bucket_of(gap: int) -> int:
        return int(time_bucket(torch.tensor(gap)))

    starts = [bisect_left(range(2**32), bucket, key=bucket_of) for bucket in range(1, TIME_BUCKETS)]
    return torch.tensor([-(2**40), *starts, 2**40])
