"""Going back to an earlier version, and putting Redis back as the ledger has it. None of this needs Spark."""

import logging
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain

from pipeline.artefacts.manifests import Quotas
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.publishing.failover import durably
from pipeline.publishing.publisher import Publisher
from pipeline.publishing.restore import go_back, restore_last_live
from pipeline.reporting.metrics import export_metrics
from pipeline.workdir.pointer import Hold

_log = logging.getLogger(__name__)


def rollback(feed: Feed, *, to: str | None, by: str, reason: str | None) -> None:
    """Make an earlier version live and hold publishing. If it cannot do both, it does neither."""
    with feed.publisher() as publisher:
        publisher.verify_owner()
        version = to.removeprefix(f"{Quotas.kind}/") if to else _previous_version(publisher)
        if not version:
            raise InputError(
                "There is no earlier version to go back to. Choose one from `feedquota versions` with --to."
            )
        if to:
            _warn_unless_it_passed_the_checks(publisher, version)
        hold = _hold_at(publisher, version, by, reason)

        def change() -> None:
            publisher.verify_owner()
            go_back(publisher, hold)

        durably(publisher.control, change, needs_replicas=False)
        publisher.tidy()
        export_metrics(feed, served=publisher.served)


def resume(feed: Feed) -> None:
    with feed.publisher() as publisher:

        def change() -> None:
            publisher.verify_owner()
            if _hold_if_readable(publisher):  # its rollback may have undone that policy on purpose
                feed.workdir.ledger.set_applied(None)
            publisher.served.lift_hold()

        durably(publisher.control, change, needs_replicas=False)
        export_metrics(feed, served=publisher.served)


def refill(feed: Feed) -> None:
    with feed.publisher() as publisher:

        def change() -> None:
            publisher.verify_owner(may_move=True)
            restore_last_live(publisher)

        durably(publisher.control, change)
        publisher.tidy()
        export_metrics(feed, served=publisher.served)


def _hold_at(publisher: Publisher, version: str, by: str, reason: str | None) -> Hold:
    standing = _hold_if_readable(publisher)
    if standing and standing.version == version and reason is None:
        return standing
    now = datetime.fromtimestamp(publisher.session.now() // 1_000_000, UTC)
    since = max(now, standing.since) if standing else now  # of two holds, the later one counts
    reason = reason or (standing.reason if standing else "no reason given")
    return Hold(id=secrets.token_hex(6), by=by, reason=reason, since=since, version=version)


def _hold_if_readable(publisher: Publisher) -> Hold | None:
    with suppress(InputError, OSError):
        return publisher.served.hold()
    return None


def _previous_version(publisher: Publisher) -> str | None:
    hold = _hold_if_readable(publisher)
    if hold and hold.version:  # so that repeating a rollback goes no further back
        return hold.version
    try:
        last = publisher.served.last_live()
    except (InputError, OSError):
        if (last := publisher.control.live()) is None:
            raise
    if last is None:
        return None
    with suppress(InputError, OSError):
        return publisher.workdir.ledger.last_clean_before(last.version) or last.follows
    return last.follows


def _warn_unless_it_passed_the_checks(publisher: Publisher, version: str) -> None:
    workdir = publisher.workdir
    with suppress(InputError, OSError):
        served = chain(publisher.control.kept(), workdir.ledger.readable_swaps())
        if any(pointer.version == version for pointer in served) or version not in publisher.artefacts.names(Quotas):
            return
        if findings := workdir.reports.refusals().get(version):
            _log.warning("Warning: the checks refused %s, and a rollback skips them. %s", version, findings)
        else:
            _log.warning("Warning: %s was never served, and may never have been checked.", version)
