"""Removes users from Redis and the workdir. It needs neither Spark nor torch.

The erasure is recorded first. From then on nothing new is made from those clicks, and whatever reuses older work takes
the users out of it. So the rest can be killed at any point, and a rerun or the next round finishes it.
"""

import logging
import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.publishing.control import encode
from pipeline.publishing.erasing import announce_erasures, find_users, mend_kept_copies
from pipeline.publishing.failover import durably
from pipeline.publishing.ownership import Standing
from pipeline.publishing.publisher import Publisher
from pipeline.records import Json
from pipeline.reporting.metrics import export_metrics
from pipeline.reporting.progress import progress_bar
from pipeline.workdir import Workdir
from pipeline.workdir.erasures import Erased
from pipeline.workdir.manifests import KINDS_WITH_USER_DATA, Artefact, Quotas
from pipeline.workdir.pointer import Pointer
from pipeline.workdir.sweep import despite_erasures, outdated, sweep
from pipeline.workdir.tickets import take_ticket

_log = logging.getLogger(__name__)

_EXPIRY_SECONDS = 0.25  # for Redis to notice keys that have expired


def erase(feed: Feed, users: Collection[str], *, dry_run: bool = False) -> Json:
    """Returns how many of the users were found, and how many rows, values and files were theirs."""
    workdir, erased = feed.workdir, Erased.supposing(users)
    with feed.publisher() as publisher:
        if dry_run:
            if publisher.ownership.standing() is Standing.VACANT:
                publisher.ownership.refuse_vacant()
            return _count(publisher, erased, dry_run=True)
        publisher.take_charge()
        _record(publisher, users)
        counts = _count(publisher, erased, dry_run=False)
        _clear_texts(feed, publisher, users, erased)
        _sweep(workdir, [Quotas], "Versions")
        durably(publisher.control, lambda: despite_erasures(workdir, lambda: _clear_redis(publisher)))
        export_metrics(feed, served=publisher.served)
    _sweep(workdir, KINDS_WITH_USER_DATA, "Other artefacts")
    return counts


def _record(publisher: Publisher, users: Collection[str]) -> None:
    erasures, control = publisher.workdir.erasures, publisher.control
    with control.turn():
        erasures.look_again()
        if (told := control.erased_through()) > erasures.latest:
            _log.warning("Warning: the list of erased users had lost some. Unless these are all, erase the rest again.")
        # By the later clock, so that no click that either of them has seen is left out.
        now = max(take_ticket(), publisher.session.now()) // 1000 + 1
        erasures.record(users, max(now, told + 1))
        announce_erasures(control, publisher.workdir)


def _count(publisher: Publisher, erased: Erased, *, dry_run: bool) -> Json:
    workdir, found, counts = publisher.workdir, set[str](), {"redis": 0}
    for pointer in publisher.control.kept():
        for buckets in find_users(publisher.session, pointer, erased):
            counts["redis"] += sum(map(len, buckets.values()))
            found.update(*buckets.values())
    for kind in KINDS_WITH_USER_DATA:
        counts[kind.kind] = 0
        for artefact in workdir.artefacts.manifests(kind):
            with suppress(OSError, KeyError, ValueError, pa.ArrowException):  # the sweep names what is damaged
                in_artefact = workdir.artefacts.users_among(artefact, erased)
                counts[kind.kind] += len(in_artefact)
                found.update(in_artefact)
    counts |= {"reports": workdir.reports.redact(erased, dry_run=True), "checkpoints": len(workdir.checkpoints)}
    if unknown := len(erased) - len(found):
        _log.warning(
            "Warning: %s of the ids are in no stored round. They are erased already, have no clicks yet, or are "
            "not spelled as in the log.",
            f"{unknown:,}",
        )
    return {"dry_run": dry_run, "users": len(erased), "users_found": len(found)} | counts


def _clear_texts(feed: Feed, publisher: Publisher, users: Collection[str], erased: Erased) -> None:
    """Everything but the rounds' own data."""
    workdir = feed.workdir
    workdir.reports.redact(erased)
    workdir.replies.discard_errors()
    workdir.checkpoints.discard()  # they name nobody, but resuming one would go on learning from these clicks
    if not feed.settings.redis.is_embedded:
        workdir.discard_embedded_redis_data()  # left from a trial
    stored = publisher.control.stored("hold")
    with suppress(InputError):
        if hold := publisher.served.hold():
            reason = hold.reason
            for user in (user for user in users if user in hold.reason):
                reason = re.sub(rf"(?<!\w){re.escape(user)}(?!\w)", "(erased)", reason)
            publisher.control.replace("hold", stored, encode(hold.changed(reason=reason)))
            publisher.served.catch_up_ledger()


def _clear_redis(publisher: Publisher) -> None:
    publisher.take_charge()
    publisher.control.read("pointer", Pointer)  # with a damaged one, there is no telling which copy to keep
    mend_kept_copies(publisher.control, publisher.workdir)
    publisher.served.catch_up_ledger()
    publisher.copies.clean_up()
    # A copy that has just been replaced stays for a moment, for the readers that still have its pointer.
    if (lingering := (publisher.copies.last_read() * 1000 - publisher.session.now()) / 1e6 + _EXPIRY_SECONDS) > 0:
        time.sleep(lingering)


def _sweep(workdir: Workdir, kinds: Iterable[type[Artefact]], title: str) -> None:
    def sweep_all() -> None:
        artefacts = outdated(workdir, kinds)
        with progress_bar(title, len(artefacts), hidden=not artefacts) as advance:
            for kind, name in artefacts:
                sweep(workdir, kind, name)
                advance(1)

    despite_erasures(workdir, sweep_all)
