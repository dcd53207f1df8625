"""Between Arrow list columns and NumPy matrices."""

import numpy as np
import pyarrow as pa


def to_matrix(lists: pa.Array | pa.ChunkedArray, width: int) -> np.ndarray:
    lists = lists.combine_chunks() if isinstance(lists, pa.ChunkedArray) else lists
    return lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)


def to_lists(matrix: np.ndarray) -> pa.Array:
    offsets = np.arange(len(matrix) + 1, dtype=np.int32) * np.int32(matrix.shape[1])
    return pa.ListArray.from_arrays(offsets, matrix.ravel())
