"""Each round's JSON report, and the metrics that follow from the latest one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.config import Settings
from pipeline.errors import FeedquotaError, Refused
from pipeline.publishing.control import mean_shares
from pipeline.quota.rounding import WHOLE
from pipeline.reporting.metrics import export_metrics
from pipeline.workdir import Artefact, Json, Workdir


def report_round(
    settings: Settings, quotas: Artefact | None, outcome: str, *, publish_seconds: float = 0, **notes: Any
) -> Json:
    workdir = Workdir(settings.workdir)
    report = {"outcome": outcome} | (_facts(workdir, quotas, publish_seconds) if quotas else {}) | notes
    workdir.save_report(report | {"finished": time.time()})
    export_metrics(settings)
    return report


@contextmanager
def reporting_failure(settings: Settings, quotas: Artefact | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Only our own messages are known to hold no password.
        cause = str(error) if isinstance(error, FeedquotaError) else type(error).__name__
        report_round(settings, quotas, "refused" if isinstance(error, Refused) else "failed", error=cause)
        raise


def _facts(workdir: Workdir, quotas: Artefact, publish_seconds: float) -> Json:
    lineage = workdir.lineage(quotas.name)
    built = {kind: made for kind, made in lineage.items() if made.built_under(workdir.ticket(quotas))}
    seconds = {
        kind: built[kind]["finished"] - built[kind]["started"] if kind in built else 0 for kind in reversed(lineage)
    }
    snapshot, scored = lineage.get("sequences"), built["scores"]["scored"] if "scores" in built else 0
    return {
        "version": quotas.name,
        **{key: quotas[key] for key in ("day", "cutoff", "users")},
        "bundle": quotas["arms"][0]["bundle"],
        "rows": snapshot and snapshot["rows"],
        "rejects": snapshot["rejects"] if snapshot else {},
        "users_scored": scored,
        "users_reused": quotas["users"] - scored,
        "shares": {slot: share / WHOLE for slot, share in mean_shares(quotas.manifest).items()},
        "seconds": {stage: round(spent, 2) for stage, spent in (seconds | {"publish": publish_seconds}).items()},
    }
