"""Prunes the workdir."""

import time

from pipeline.feed import Feed
from pipeline.workdir import Workdir
from pipeline.workdir.manifests import KINDS_WITH_USER_DATA, Artefact, Sequences


def prune(feed: Feed) -> None:
    """Delete what no round has used within its retention, except what a rollback or the next round needs.

    Age counts from the last use, not from the cutoff, so a backfill of old days keeps what it has built.
    """
    settings, artefacts, now = feed.settings, feed.workdir.artefacts, time.time()
    daily, rolling = (now - keep.total_seconds() for keep in (settings.retention.daily, settings.retention.rolling))
    needed = {(artefact.kind, artefact.name) for artefact in _needed(feed.workdir)}
    for kind in KINDS_WITH_USER_DATA:
        for name in artefacts.names(kind):
            used = artefacts.last_used(kind, name)
            if (kind.kind, name) in needed or used >= max(daily, rolling):
                continue
            artefact = artefacts.find(kind, name)
            is_rolling = artefact and not (artefact.ends_day or artefact.keep)
            if used < (rolling if is_rolling else daily):
                artefacts.discard(kind, name)
    feed.workdir.reports.forget(before=daily)
    feed.workdir.surveys.forget(before=min(daily, now - settings.clicks.lookback_days * 86400))


def _needed(workdir: Workdir) -> list[Artefact]:
    artefacts, last, hold = workdir.artefacts, workdir.ledger.last_live(), workdir.ledger.hold()
    versions = [last.version, last.follows] if last else []
    if hold:
        versions.append(hold.version)
    needed = []
    for lineage in map(artefacts.lineage, versions):
        needed += lineage.artefacts
        if quotas := lineage.quotas:
            needed += [made for arm in quotas.policies for made in artefacts.inputs_of(quotas, arm).artefacts]
    if merge_base := artefacts.latest(Sequences, lambda snapshot: snapshot.ends_day):
        needed.append(merge_base)
    return needed
