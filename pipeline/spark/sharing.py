"""Proves that a cluster's executors see the local folders that the driver does.

A shared mount is as good as HDFS. But on their own disks, executors would write a stage's rows where nobody finds them,
and the stage would end well with no users.
"""

from __future__ import annotations

import re
import socket
import tempfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config import Settings
from pipeline.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_TASKS_PER_CORE = 2  # so that every executor is likely to get one


def confirm_shared(spark: SparkSession, settings: Settings) -> None:
    """Refuse a workdir or a table on a local disk that an executor does not have. Each is tried once a session."""
    if re.fullmatch(r"local(\[.*])?", spark.sparkContext.master or ""):
        return
    if workdir := _on_local_disk(settings.workdir):
        _confirm_workdir(spark, workdir)
    for table in settings.tables:
        if (path := _on_local_disk(table.path)) and path.exists():
            _confirm_seen(spark, f"{table.section}.path", path, proof=path)


def _on_local_disk(location: str | None) -> Path | None:
    path = (location or "").removeprefix("file://")
    return Path(path).absolute() if path and "://" not in path else None


@cache
def _confirm_workdir(spark: SparkSession, workdir: Path) -> None:
    """Have the executors look for a new file, since an executor may have a folder of its own by that name."""
    workdir.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=workdir, prefix=".") as proof:
        _confirm_seen(spark, "workdir", workdir, proof=Path(proof.name))


@cache
def _confirm_seen(spark: SparkSession, setting: str, path: Path, *, proof: Path) -> None:
    tasks = _TASKS_PER_CORE * spark.sparkContext.defaultParallelism
    proofs = spark.sparkContext.parallelize([proof] * tasks, tasks)
    if blind := proofs.flatMap(lambda proof: [] if proof.exists() else [socket.gethostname()]).collect():
        raise InputError(
            f"{setting} is {path} on this machine's disk, and Spark's executor on {blind[0]} does not see it. "
            "Use s3:// or hdfs://, or mount it at that path on every machine."
        )
