"""Deletes from the workdir, after a round, what it should no longer hold."""

import logging
import time

from pipeline.artefacts.retention import discard_expired
from pipeline.artefacts.sweep import outdated, sweep
from pipeline.errors import FeedquotaError
from pipeline.feed import Feed

_log = logging.getLogger(__name__)


def tidy_workdir(feed: Feed) -> None:
    """Prune it, and finish an erasure that was killed. A failure that no erasure caused is only a warning."""
    try:
        prune(feed)
        feed.workdir.texts.clear()
        for kind, name in outdated(feed.artefacts):
            sweep(feed.artefacts, kind, name)
        feed.workdir.erasures.pack()
    except (FeedquotaError, OSError) as error:
        if feed.workdir.erasures.has_grown():
            raise
        _log.warning("Warning: the workdir is not tidied until the next round. %s", error)


def prune(feed: Feed) -> None:
    settings, now = feed.settings, _earliest_now(feed)
    discard_expired(feed.artefacts, settings, now)
    retention_start = now - settings.retention.daily.total_seconds()
    feed.workdir.reports.forget(before=retention_start)
    feed.workdir.surveys.forget(before=min(retention_start, now - settings.clicks.lookback_days * 86400))
    longest_round = max(settings.retention.rolling, settings.airflow.stage_timeout).total_seconds()
    feed.workdir.item_indexes.forget(feed.workdir.surveys.item_index(), replaced_before=now - longest_round)


def _earliest_now(feed: Feed) -> float:
    """The earliest of the clocks of this host, the workdir and Redis, so that none alone can make anything old."""
    clocks = [time.time(), feed.workdir.folder.probe_clock()]
    if feed.settings.redis.url and not feed.settings.redis.is_embedded:
        with feed.publisher() as publisher:
            clocks.append(publisher.now() / 1e6)
    return min(clocks)
