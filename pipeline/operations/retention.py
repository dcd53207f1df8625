"""Deletes from the workdir what it should no longer hold."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

from pipeline.cutoff import DAY, Cutoff
from pipeline.errors import Damaged, FeedquotaError
from pipeline.feed import Feed
from pipeline.workdir import Workdir
from pipeline.workdir.artefacts import Artefacts, cutoff_label
from pipeline.workdir.manifests import KINDS_WITH_USER_DATA, Artefact, Decisions, Exposures, Quotas, Sequences
from pipeline.workdir.sweep import despite_erasures, outdated, sweep

_log = logging.getLogger(__name__)

_MOST_UNSCORED_DAYS = 90


def tidy_workdir(feed: Feed) -> None:
    """After a round, whose outcome it cannot change. It also finishes an erasure that was killed."""
    try:
        prune(feed)
        despite_erasures(feed.workdir, lambda: _finish_erasures(feed.workdir))
    except (FeedquotaError, OSError) as error:
        _log.warning("Warning: the workdir is not tidied until the next round. %s", error)


def _finish_erasures(workdir: Workdir) -> None:
    workdir.texts.clear()
    for kind, name in outdated(workdir, KINDS_WITH_USER_DATA):
        sweep(workdir, kind, name)
    workdir.erasures.pack()


def prune(feed: Feed) -> None:
    """Delete what no round has used within its retention, except what a rollback, a delta or the next round needs.

    Age counts from the last use, not from the cutoff, so a backfill of old days keeps what it has built.
    """
    settings, artefacts, now = feed.settings, feed.workdir.artefacts, _now(feed)
    daily, rolling = (now - keep.total_seconds() for keep in (settings.retention.daily, settings.retention.rolling))
    needed, unscored = _needed(feed.workdir), cache(lambda: _served_on_unscored_days(feed, now))

    def has_expired(kind: type[Artefact], name: str) -> bool:
        used = feed.workdir.tickets.last_used(kind, name)
        if f"{kind.kind}/{name}" in needed or used >= max(daily, rolling):
            return False
        artefact = _find(artefacts, kind, name)
        is_rolling = artefact and not (artefact.ends_day or artefact.keep)
        if is_rolling and kind is Quotas and name in unscored():
            is_rolling = False
        return used < (rolling if is_rolling else daily)

    for kind in KINDS_WITH_USER_DATA:
        names = artefacts.names(kind)
        expired, bases = {name for name in names if has_expired(kind, name)}, set[str]()
        for name in reversed(names) if expired else ():  # a delta is later than its base
            if name in expired and name not in bases:
                artefacts.discard(kind, name)
            else:
                bases |= _possible_bases(artefacts, kind, name)
    feed.workdir.reports.forget(before=daily)
    feed.workdir.surveys.forget(before=min(daily, now - settings.clicks.lookback_days * 86400))


def _now(feed: Feed) -> float:
    """The earliest of the clocks of this host, the workdir and Redis, so that none alone can make anything old."""
    clocks = [time.time(), feed.workdir.now()]
    if feed.settings.redis.url and not feed.settings.redis.is_embedded:
        with feed.redis() as redis:
            clocks.append(redis.now() / 1e6)
    return min(clocks)


def _find(artefacts: Artefacts, kind: type[Artefact], name: str) -> Artefact | None:
    with suppress(Damaged):
        return artefacts.find(kind, name)
    return None


def _possible_bases(artefacts: Artefacts, kind: type[Artefact], name: str) -> set[str]:
    """A damaged manifest may yet be restored, and could name anything since the last whole day."""
    with suppress(Damaged):
        found = artefacts.find(kind, name)
        return {found.base} if found and found.base else set()
    cutoff = cutoff_label(name)
    whole_day = next((earlier.name for earlier in artefacts.manifests(kind, cutoff) if earlier.ends_day), "")
    return {other for other in artefacts.names(kind) if cutoff_label(whole_day) <= other < cutoff}


def _served_on_unscored_days(feed: Feed, now: float) -> set[str]:
    """The versions that a scorecard still has to read."""
    today = Cutoff(datetime.fromtimestamp(now, UTC), feed.settings.timezone)
    scored = set(feed.workdir.scorecards.days())
    days = today.window(min(feed.settings.retention.daily.days, _MOST_UNSCORED_DAYS) + 2)
    unscored = ((today.start_of(day), today.start_of(day + DAY)) for day in days if day not in scored)
    return {pointer.version for span in unscored for pointer in feed.workdir.ledger.swaps_during(*span, lenient=True)}


def _needed(workdir: Workdir) -> set[str]:
    """References."""
    artefacts, last, hold = workdir.artefacts, workdir.ledger.last_live(), workdir.ledger.hold()
    versions = [last.version, last.follows, last.anchor, workdir.ledger.last_clean_before(last.version)] if last else []
    if hold:
        versions.append(hold.version)
    needed: list[Artefact] = []
    for lineage in map(artefacts.lineage, versions):
        needed += lineage.artefacts
        if quotas := lineage.quotas:
            needed += [made for arm in quotas.policies for made in artefacts.inputs_of(quotas, arm).artefacts]
    sources = {made.exposures for made in needed if isinstance(made, Decisions)}
    needed += filter(None, (artefacts.peek(Exposures, name) for name in sources))
    if merge_base := next((snapshot for snapshot in artefacts.manifests(Sequences) if snapshot.ends_day), None):
        needed.append(merge_base)
    # A version whose manifest is damaged has no lineage, but stays so that the manifest can be restored.
    return {artefact.ref for artefact in needed} | {f"{Quotas.kind}/{version}" for version in versions}
