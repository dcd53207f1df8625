"""Whole histories, for training and evaluation."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.config import Settings
from pipeline.feed import open_spark
from pipeline.logs.survey import Survey
from pipeline.round.snapshot import latest_clicks
from pipeline.spark import write_parquet
from pipeline.training.data import HistoryFiles
from pipeline.workdir import Workdir

_LONGEST_HISTORY = 100_000  # beyond this a user is a robot
_CLICKS_PER_FILE = 2_000_000  # what training holds in memory


@contextmanager
def whole_histories(settings: Settings, survey: Survey) -> Iterator[HistoryFiles]:
    """Every click of the survey's window, by user, in files that last as long as the context."""
    workdir = Workdir(settings.workdir)
    attempt = workdir.new_attempt("histories", f"{survey.log.cutoff.label}-{secrets.token_hex(6)}")
    try:
        with open_spark(settings, "collect the histories"):
            histories = latest_clicks(survey, survey.log.days[0], _LONGEST_HISTORY).drop("row_hash")
            # The files must not depend on the cluster's size, or a seed would not repeat a run.
            in_files = histories.repartition(-(-survey.clicks // _CLICKS_PER_FILE), "user_id")
            write_parquet(in_files.sortWithinPartitions("user_id"), workdir.data_uri(attempt))
        yield HistoryFiles(workdir.files, workdir.data_files(attempt), survey.log.tokens)
    finally:
        workdir.discard(attempt.kind, attempt.name)
