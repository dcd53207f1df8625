"""The commands that set Redis right, or check it. None of them needs Spark."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.feed import Feed
from pipeline.publishing import Recovery
from pipeline.records import Json
from pipeline.reporting.metrics import export_metrics


@contextmanager
def recovering(feed: Feed) -> Iterator[Recovery]:
    """Yield the means to change what is served, and export the metrics once that is done."""
    with feed.publisher() as publisher:
        yield publisher.recovery
        export_metrics(feed, publisher=publisher)


def claim(feed: Feed) -> Json:
    with feed.publisher() as publisher:
        former_owner = publisher.recovery.claim()
        live = publisher.live(lenient=True)
    return {
        "namespace": feed.settings.redis.namespace,
        "owner": feed.workdir.location,
        "former_owner": former_owner,
        "version": live.version if live else None,
    }


def verify(feed: Feed) -> Json:
    with feed.publisher() as publisher:
        live = publisher.recovery.verify()
    return {"matches": True, "version": live.version, "users": live.users, "buckets": live.buckets}
