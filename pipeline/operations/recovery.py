"""The commands that set Redis right, or check it. None of them needs Spark."""

from pipeline.feed import Feed
from pipeline.records import Json
from pipeline.reporting.metrics import export_metrics


def rollback(feed: Feed, *, to: str | None, by: str, reason: str | None, settled: Json) -> None:
    """Go back to an earlier version. `settled` outlasts a restart, by when another version may be the previous one."""
    with feed.publisher() as publisher:
        if "hold" not in settled:
            settled["hold"] = publisher.recovery.prepare_rollback(to=to, by=by, reason=reason)
        publisher.recovery.rollback(settled["hold"])
        export_metrics(feed, publisher=publisher)


def resume(feed: Feed) -> None:
    with feed.publisher() as publisher:
        publisher.recovery.resume()
        export_metrics(feed, publisher=publisher)


def refill(feed: Feed) -> None:
    with feed.publisher() as publisher:
        publisher.recovery.refill()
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
