"""Whole histories, for training and evaluation."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.feed import Feed
from pipeline.logs.survey import Survey
from pipeline.round.sequences import latest_clicks
from pipeline.spark import write_parquet
from pipeline.training.data import HistoryFiles
from pipeline.workdir.manifests import WholeHistories

_LONGEST_HISTORY = 100_000  # beyond this a user is a robot
_CLICKS_PER_FILE = 2_000_000  # what training holds in memory


@contextmanager
def whole_histories(feed: Feed, survey: Survey) -> Iterator[HistoryFiles]:
    """Every click of the survey's window, by user, in files that last as long as the context."""
    artefacts, cutoff = feed.workdir.artefacts, survey.log.cutoff
    attempt = artefacts.begin(WholeHistories, f"{cutoff.label}-{secrets.token_hex(6)}", cutoff)
    try:
        with feed.spark("collect the histories"):
            histories = latest_clicks(survey, survey.log.days[0], _LONGEST_HISTORY).drop("row_hash")
            # The files must not depend on the cluster's size, or a seed would not repeat a run.
            in_files = histories.repartition(-(-survey.clicks // _CLICKS_PER_FILE), "user_id")
            write_parquet(in_files.sortWithinPartitions("user_id"), artefacts.data_uri(attempt))
        yield HistoryFiles(artefacts.files, artefacts.data_files(attempt), survey.log.tokens)
    finally:
        artefacts.discard(WholeHistories, attempt.name)
