"""Purges an artefact: writes it again under the same name, without the rows of erased users."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

from pipeline.artefacts import deltas
from pipeline.artefacts.catalog import Catalog
from pipeline.artefacts.data_files import DataFiles
from pipeline.artefacts.manifests import Artefact, Kind, Sequences
from pipeline.artefacts.tally import tally_if_version
from pipeline.cutoff import epoch_ms
from pipeline.threads import in_threads
from pipeline.workdir.erased import Erased
from pipeline.workdir.erasures import ErasedMeanwhile, Erasures
from pipeline.workdir.folder import Folder

_BATCH_USERS = 65_536


class _ErasedInFile(NamedTuple):
    file: str
    is_erased: np.ndarray  # (rows,)
    users: list[str]


def users_among(folder: Folder, artefact: Artefact, erased: Erased) -> list[str]:
    """The erased users who have a row in the artefact's own files."""
    return [user for in_file in _find_users(folder, artefact, erased) for user in in_file.users]


def write_purged(catalog: Catalog, erasures: Erasures, artefact: Kind, attempt: str, stamp: int) -> Kind:
    """Copy the other users' rows to a new attempt. Files keep their names, and rows their order."""
    folder, data = catalog.folder, DataFiles(catalog.folder)
    erased = erasures.beyond(artefact.erased_through)
    found = _find_users(folder, artefact, erased)
    if isinstance(artefact, Sequences):
        users = [user for in_file in found for user in in_file.users]
        _extend_late_erasures(catalog, erasures, artefact, dict(zip(users, erased.instants_of(users), strict=True)))
    purged = artefact.changed(attempt=attempt, erased_through=stamp, files=None)
    in_threads(partial(_copy_file, folder, artefact.folder, purged.folder), found)
    return tally_if_version(data, purged.changed(users=deltas.count_users(data, purged)))


def _find_users(folder: Folder, artefact: Artefact, erased: Erased) -> list[_ErasedInFile]:
    def in_file(name: str) -> _ErasedInFile:
        with pq.ParquetFile(folder.path(f"{artefact.folder}/{name}"), filesystem=folder.files) as file:
            user_ids = file.read(["user_id"])["user_id"]
        is_erased = erased.among(user_ids)
        return _ErasedInFile(name, is_erased, user_ids.filter(is_erased).to_pylist())

    return in_threads(in_file, DataFiles(folder).names(artefact))


def _extend_late_erasures(catalog: Catalog, erasures: Erasures, snapshot: Sequences, erased_at: dict[str, int]) -> None:
    """Move an erasure that landed late up to the latest snapshot, so that a rebuild leaves out the same clicks."""
    cutoff = epoch_ms(snapshot.cutoff)
    late = [user for user, instant in erased_at.items() if instant < cutoff]
    if late and cutoff <= (now := round(catalog.folder.probe_clock() * 1000)):
        cutoffs = (epoch_ms(other.cutoff) for other in catalog.manifests(Sequences))
        erasures.record(late, max([cutoff, *(other for other in cutoffs if other <= now)]))
        raise ErasedMeanwhile


def _copy_file(folder: Folder, source: str, target: str, found: _ErasedInFile) -> None:
    """Copy it, and sync the copy, since the original is about to go."""
    name, is_erased, _ = found
    original, copy = (folder.path(f"{attempt}/{name}") for attempt in (source, target))
    folder.create_parent(copy)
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
