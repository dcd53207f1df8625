"""Prunes the workdir."""

import time

from pipeline.config import Settings
from pipeline.workdir import Workdir

_KINDS = ("quotas", "decisions", "scores", "sequences", "histories", "transitions")


def prune(settings: Settings) -> None:
    """Delete what no round has used within its retention, except what a rollback or the next round needs.

    Age counts from the last use, not from the cutoff, so a backfill of old days keeps what it has built.
    """
    workdir, now = Workdir(settings.workdir), time.time()
    daily, rolling = (now - keep.total_seconds() for keep in (settings.retention.daily, settings.retention.rolling))
    needed = _needed(workdir)
    for kind in _KINDS:
        for name in workdir.names(kind):
            if (kind, name) not in needed and (used := workdir.last_used(kind, name)) < max(daily, rolling):
                artefact = workdir.find(kind, name)
                is_rolling = artefact and not (artefact["ends_day"] or artefact.manifest.get("keep"))
                if used < (rolling if is_rolling else daily):
                    workdir.discard(kind, name)
    workdir.forget("reports", before=daily)
    workdir.forget("surveys", before=min(daily, now - settings.clicks.lookback_days * 86400))


def _needed(workdir: Workdir) -> set[tuple[str, str]]:
    last = next(workdir.swaps(), {})
    versions = {last.get("version"), last.get("follows"), (workdir.hold() or {}).get("version")}
    kept = [artefact for version in versions if version for artefact in workdir.lineage(version).values()]
    for quotas in [artefact for artefact in kept if artefact.kind == "quotas"]:
        kept += [artefact for arm in quotas["policies"] for artefact in workdir.inputs_of(quotas, arm).values()]
    merge_base = workdir.latest("sequences", lambda snapshot: snapshot["ends_day"])
    return {(artefact.kind, artefact.name) for artefact in [*kept, merge_base] if artefact}
