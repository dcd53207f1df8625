"""Going back to an earlier version, and putting Redis back as the ledger has it. None of this needs Spark."""

from datetime import UTC, datetime

from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.publishing.publisher import Publisher
from pipeline.publishing.restore import restore, restore_last_live, retained
from pipeline.reporting.metrics import export_metrics
from pipeline.workdir.pointer import Hold


def rollback(feed: Feed, *, to: str | None, by: str, reason: str) -> None:
    """Make an earlier version live and hold publishing."""
    with feed.publisher() as publisher:
        previous = _previous_version(publisher)
        version = to or previous
        if not version:
            raise InputError("No version was live before this one. Choose one from `feedquota versions` with --to.")
        quotas = retained(feed.workdir, version)
        # The hold comes first, so that no round can slip in behind the swap.
        publisher.set_hold(Hold(by=by, reason=reason, since=datetime.now(UTC), version=quotas.name))
        served = (pointer for pointer in feed.workdir.ledger.swaps() if pointer.version == quotas.name)
        restore(publisher, quotas, next(served, publisher.pointer_to(quotas)), force=True)
    export_metrics(feed)


def resume(feed: Feed) -> None:
    with feed.publisher() as publisher:
        publisher.set_hold(None)
    export_metrics(feed)


def refill(feed: Feed) -> None:
    with feed.publisher() as publisher:
        restore_last_live(publisher)
    export_metrics(feed)


def _previous_version(publisher: Publisher) -> str | None:
    last, hold = publisher.last_live(), publisher.hold()
    if hold:  # so that repeating a rollback goes no further back
        return hold.version
    return last.follows if last else None
