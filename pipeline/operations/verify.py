"""Compares the pointer, the hold and every user in Redis with the workdir."""

import logging
from collections.abc import Iterator

from pipeline.errors import FeedquotaError, Refused
from pipeline.feed import Feed
from pipeline.publishing.buckets import incomplete_buckets
from pipeline.publishing.publisher import Publisher
from pipeline.publishing.restore import retained
from pipeline.records import Json
from pipeline.workdir.pointer import Pointer

_log = logging.getLogger(__name__)


def verify(feed: Feed) -> Json:
    with feed.publisher() as publisher:
        if publisher.ownership.standing().is_ours:
            publisher.served.catch_up_ledger(quietly=True)
        live, last = publisher.control.live(), publisher.served.last_live()
        if last is None:
            raise FeedquotaError("Nothing has been published. Run `feedquota run` first.")
        differences = list(_differences(publisher, live, last))
        for kept in publisher.control.kept():
            if kept != live and incomplete_buckets(publisher.session, kept.copy_name, range(kept.buckets)):
                _log.warning("Warning: the previous version is not whole in Redis, so a rollback needs the workdir.")
    if differences:
        raise Refused(f"{'. '.join(differences)}. `feedquota publish` puts the record back.")
    return {"matches": True, "version": last.version, "users": last.users, "buckets": last.buckets}


def _differences(publisher: Publisher, live: Pointer | None, last: Pointer) -> Iterator[str]:
    if live != last:
        yield f"Redis serves {live.version if live else 'nothing'}, but the record has {last.version}"
    elif faults := publisher.faulty_buckets(retained(publisher.artefacts, last.version), last.copy_name):
        yield f"{faults:,} of {last.buckets:,} buckets of {last.version} differ from the record, or will expire"
    if any(kept.erased_through < publisher.workdir.erasures.latest for kept in publisher.control.kept()):
        yield "Redis has missed an erasure"
    hold, in_redis = publisher.served.hold(), publisher.control.stored("hold")
    if bool(hold) != bool(in_redis):
        yield "Redis has lost the hold" if hold else "Redis has a hold that was lifted"
