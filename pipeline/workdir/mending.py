"""Copies an artefact's files without the rows of erased users."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from pipeline.workdir.data_files import in_threads
from pipeline.workdir.erased import Erased
from pipeline.workdir.folder import Folder

_BATCH_USERS = 65_536


class Found(NamedTuple):
    """The erased users in one file."""

    file: str
    is_erased: np.ndarray  # (rows,)
    users: list[str]


def find_users(folder: Folder, source: str, files: list[str], erased: Erased) -> list[Found]:
    """`source` is an attempt's folder."""

    def in_file(name: str) -> Found:
        with pq.ParquetFile(folder.path(f"{source}/{name}"), filesystem=folder.files) as file:
            user_ids = file.read(["user_id"])["user_id"]
        is_erased = erased.among(user_ids)
        return Found(name, is_erased, user_ids.filter(is_erased).to_pylist())

    return in_threads(in_file, files)


def copy_without(folder: Folder, source: str, target: str, files: list[Found]) -> None:
    """Files keep their names, and rows their order. They are synced, since the originals are about to go."""
    in_threads(partial(_copy_file, folder, source, target), files)


def _copy_file(folder: Folder, source: str, target: str, found: Found) -> None:
    name, is_erased, _ = found
    original, copy = (folder.path(f"{attempt}/{name}") for attempt in (source, target))
    folder.make_room_for(copy)
    if is_erased.any():
        _write_other_rows(folder, original, copy, is_erased)
    else:
        folder.files.copy_file(original, copy)
    folder.sync(copy)
    folder.sync(copy.rpartition("/")[0])


def _write_other_rows(folder: Folder, original: str, copy: str, is_erased: np.ndarray) -> None:
    options = {"use_dictionary": ["token.list.element"], "write_statistics": False}
    with (
        pq.ParquetFile(original, filesystem=folder.files) as file,
        pq.ParquetWriter(copy, file.schema_arrow, filesystem=folder.files, **options) as writer,
    ):
        first = 0
        for batch in file.iter_batches(_BATCH_USERS, use_threads=False):
            writer.write_batch(batch.filter(~is_erased[first : first + len(batch)]))
            first += len(batch)
