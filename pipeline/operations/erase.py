"""Removes users from Redis and the workdir. It needs neither Spark nor torch.

The erasure is recorded first. From then on nothing new is made from those clicks, and whatever reuses older work takes
the users out of it. So the rest can be killed at any point, and a rerun or the next round finishes it.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache
from itertools import islice

import pyarrow as pa

from pipeline.artefacts.manifests import KINDS, Artefact, Quotas
from pipeline.artefacts.purging import users_among
from pipeline.artefacts.store import Artefacts
from pipeline.artefacts.sweep import outdated, sweep
from pipeline.config.clicks import DECIMAL_ZEROS, ClickSettings
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.logs.listing import File, list_files
from pipeline.publishing.clock import agreed_now
from pipeline.publishing.erasing import announce_erasures, find_users, mend_kept_copies
from pipeline.publishing.failover import durably
from pipeline.publishing.ownership import Standing
from pipeline.publishing.publisher import Publisher
from pipeline.records import Json
from pipeline.reporting.metrics import export_metrics
from pipeline.reporting.progress import progress_bar
from pipeline.restarts import retry_if_erased
from pipeline.workdir import Workdir
from pipeline.workdir.erased import Erased
from pipeline.workdir.pointer import Pointer

_log = logging.getLogger(__name__)

_EXPIRY_SECONDS = 0.25  # for Redis to notice keys that have expired


def erase(feed: Feed, users: Collection[str], *, dry_run: bool = False, restart_list: bool = False) -> Json:
    """Returns how many of the users were found, and how many rows, values and files were theirs."""
    for log in feed.settings.logs:
        users = _in_every_spelling(users, log)
    workdir, erased, read_id = feed.workdir, Erased.supposing(users), feed.settings.clicks.read_id
    with feed.publisher() as publisher:
        if dry_run:
            if publisher.ownership.standing() is Standing.VACANT:
                publisher.ownership.refuse_vacant()
            return {"dry_run": True} | _count_rows(publisher, erased, users, read_id) | _count_texts(workdir, erased)
        is_ours = publisher.verify_owner()
        hold_obeys = workdir.texts.obeyed()  # from before, since a round may move it on without seeing to the hold
        _record(feed, publisher, users, restart_list)
        counts = {"dry_run": False} | _count_rows(publisher, erased, users, read_id) | _count_texts(workdir, erased)
        _despite_others(feed, lambda: _clear_what_is_served(feed, publisher, hold_obeys))
        stamp = workdir.erasures.latest
        if is_ours:
            export_metrics(feed, served=publisher.served)
    _despite_others(feed, lambda: _sweep(feed.artefacts, KINDS, "Other artefacts"))
    if workdir.erasures.latest != stamp:  # as when this erasure landed late, and was extended
        with feed.publisher() as publisher:
            _despite_others(feed, lambda: _clear_what_is_served(feed, publisher, hold_obeys))
    return counts


def _in_every_spelling(users: Collection[str], clicks: ClickSettings) -> Collection[str]:
    """Rounds from before clicks.integer_ids was set hold 42 as 42.0."""
    if not clicks.integer_ids:
        return users
    read = set(map(clicks.read_id, users))
    return {
        *users,
        *read,
        *(user + zeros for user in read for zeros in DECIMAL_ZEROS if clicks.read_id(user + zeros) == user),
    }


def _record(feed: Feed, publisher: Publisher, users: Collection[str], restart_list: bool) -> None:
    workdir, control = publisher.workdir, publisher.control
    newest_version = islice(publisher.artefacts.manifests(Quotas), 1)
    known = max(control.erased_through(), 0, *(quotas.erased_through for quotas in newest_version))
    workdir.erasures.look_again()
    workdir.erasures.verify()
    if not restart_list:  # or this erasure would hide that earlier ones are lost
        workdir.erasures.require(known)
    files = [file for log in feed.settings.logs for file in _files_of(log)]
    last_swap, _ = workdir.ledger.last_swap()
    instant = agreed_now(publisher.session.now(), last_swap) // 1000 + 1
    dated_ahead = {file.mark for file in files if file.modified // 1_000_000 > instant}
    workdir.erasures.clicks_ahead.note_files(dated_ahead, instant)
    workdir.erasures.record(users, instant, above=known)
    workdir.erasures.catch_up()  # our own erasure is no reason to start again
    if publisher.ownership.standing().is_ours:
        _despite_others(feed, lambda: announce_erasures(control, workdir))


def _files_of(log: ClickSettings) -> list[File]:
    """As far as this host can list them. Without that, rounds go by the files' dates alone."""
    with suppress(InputError, OSError):
        return list_files(log.path) if log.path else []
    return []


def _despite_others(feed: Feed, work: Callable[[], None]) -> None:
    """Each new start is for another erasure that has landed, so it cannot go on for ever."""
    retry_if_erased(feed, work, gives_up=False)


def _count_rows(publisher: Publisher, erased: Erased, users: Collection[str], read_id: Callable[[str], str]) -> Json:
    workdir, found, counts = publisher.workdir, set[str](), {"redis": 0}
    for pointer in publisher.control.kept():
        for buckets in find_users(publisher.session, pointer, erased):
            counts["redis"] += sum(map(len, buckets.values()))
            found.update(*buckets.values())
    for kind in KINDS:
        counts[kind.kind] = 0
        for artefact in publisher.artefacts.manifests(kind):
            with suppress(OSError, KeyError, ValueError, pa.ArrowException):  # the sweep names what is damaged
                in_artefact = users_among(workdir.folder, artefact, erased)
                counts[kind.kind] += len(in_artefact)
                found.update(in_artefact)
    asked, found = set(map(read_id, users)), set(map(read_id, found))
    if unknown := len(asked) - len(found):
        _log.warning(
            "Warning: %s of the ids are in no stored round. They are erased already, have no clicks yet, or are "
            "not spelled as the log is read, where the number 42.0 is user 42.",
            f"{unknown:,}",
        )
    return {"users": len(asked), "users_found": len(found)} | counts


def _count_texts(workdir: Workdir, erased: Erased) -> Json:
    reports = workdir.reports.redact(cache(erased.redact), dry_run=True)
    return {"reports": reports, "checkpoints": len(workdir.checkpoints)}


def _clear_what_is_served(feed: Feed, publisher: Publisher, hold_obeys: int) -> None:
    """Redis, the versions that could be put back there, and all that is no round's own data."""
    workdir = feed.workdir
    workdir.checkpoints.discard()  # they name nobody, but resuming one would go on learning from these clicks
    if not feed.settings.redis.is_embedded:
        workdir.discard_embedded_redis_data()  # left from a trial
    publisher.served.redact_hold(workdir.erasures, hold_obeys)
    workdir.texts.clear()
    _sweep(feed.artefacts, [Quotas], "Versions")
    durably(publisher.control, lambda: _clear_redis(publisher))


def _clear_redis(publisher: Publisher) -> None:
    if not publisher.verify_owner():
        return
    publisher.control.read("pointer", Pointer)  # with a damaged one, there is no telling which copy to keep
    mend_kept_copies(publisher.control, publisher.artefacts)
    publisher.served.catch_up_ledger()
    publisher.copies.clean_up()
    # A copy that has just been replaced stays for a moment, for the readers that still have its pointer.
    gone_at = publisher.copies.last_read() / 1000 + _EXPIRY_SECONDS
    time.sleep(max(gone_at - publisher.session.now() / 1e6, 0))


def _sweep(store: Artefacts, kinds: Iterable[type[Artefact]], title: str) -> None:
    artefacts = outdated(store, kinds)
    with progress_bar(title, len(artefacts), hidden=not artefacts) as advance:
        for kind, name in artefacts:
            sweep(store, kind, name)
            advance(1)
