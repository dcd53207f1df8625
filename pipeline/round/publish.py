"""The last stage: checks a round's quotas and makes them live."""

import logging
import time
from collections.abc import Callable
from typing import Any

from pipeline.errors import FeedquotaError, Refused
from pipeline.feed import Feed
from pipeline.operations.retention import prune
from pipeline.publishing.buckets import part_count
from pipeline.publishing.publisher import THIS_PROCESS, Publisher, Writers
from pipeline.publishing.restore import restore_last_live
from pipeline.round.checks import refuse_drift
from pipeline.round.report import report_round, reporting_failure
from pipeline.workdir.manifests import Quotas
from pipeline.workdir.pointer import Pointer
from pipeline.workdir.reports import Outcome, Report

_log = logging.getLogger(__name__)

_FEWEST_PARTS_FOR_SPARK = 6  # about 700,000 users
_MOST_WRITERS = 32


class OutdatedSplit(FeedquotaError):
    """An experiment was started, ramped or stopped after the round was planned. The round must not undo that."""


def publish(feed: Feed, quotas: Quotas, *, allow_drift: bool = False) -> Report:
    _decline_outdated_split(feed, quotas)
    started = time.time()
    with reporting_failure(feed, quotas), feed.publisher() as publisher:
        outcome, warnings = _make_live(feed, publisher, quotas, allow_drift)
    if outcome == "superseded":
        _log.info(
            "A later round is live, so this one is only recorded. To serve a correction, run `feedquota refresh`."
        )
    report = report_round(feed, quotas, outcome, warnings, publish_seconds=time.time() - started)
    prune(feed)
    _decline_outdated_split(feed, quotas)  # it may have changed during the publish
    return report


def refuse_if_held(publisher: Publisher) -> None:
    if hold := publisher.hold():
        raise Refused(
            f"Publishing is on hold since {hold.since:%FT%TZ}, by {hold.by}: {hold.reason}. "
            "Lift the hold with `feedquota resume`, then rerun."
        )


def _decline_outdated_split(feed: Feed, quotas: Quotas) -> None:
    if not quotas.is_split_as(feed.workdir.ledger.experiment()):
        raise OutdatedSplit(f"The experiment changed while {quotas.name} was being made. Rerun.")


def _make_live(feed: Feed, publisher: Publisher, quotas: Quotas, allow_drift: bool) -> tuple[Outcome, list[str]]:
    """The outcome, and what the checks found and let through."""
    refuse_if_held(publisher)
    pointer, live, last = publisher.pointer_to(quotas), publisher.control.live(), publisher.last_live()
    if live and live == last and _is_whole_copy(publisher, live, quotas):
        publisher.control.clean_up()
        return "unchanged", []
    if last and pointer.order < last.order:
        if live != last:  # Redis was emptied, which is no reason to serve an older day
            restore_last_live(publisher)
        return "superseded", []
    warnings = refuse_drift(feed, quotas, last, allow_drift=allow_drift)
    if publisher.put(quotas, pointer, _writers_for(feed, quotas)) == "swapped":
        return "published", warnings
    refuse_if_held(publisher)
    return "superseded", warnings


def _is_whole_copy(publisher: Publisher, live: Pointer, quotas: Quotas) -> bool:
    return live.version == quotas.name and publisher.is_whole(quotas, live.copy_name, every_user=True)


def _writers_for(feed: Feed, quotas: Quotas) -> Writers:
    """Spark's executors, unless the version is so small that this process is done before they could start."""
    if part_count(quotas) < _FEWEST_PARTS_FOR_SPARK or feed.settings.redis.is_embedded:
        return THIS_PROCESS

    def run(write: Callable[[range], Any], shares: list[range]) -> list[Any]:
        with feed.spark("write the quotas") as spark:
            return spark.sparkContext.parallelize(shares, len(shares)).map(write).collect()

    with feed.spark("write the quotas") as spark:
        return Writers(min(spark.sparkContext.defaultParallelism, _MOST_WRITERS), run)
