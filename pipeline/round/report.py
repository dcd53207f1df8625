"""What a round says about itself: a line for each stage, its report, and the metrics that follow from that."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.checks.gate import FailedChecks, Verdict
from pipeline.errors import FeedquotaError, Refused, Stranger
from pipeline.feed import Feed
from pipeline.reporting.metrics import export_metrics
from pipeline.round.outdated import OutdatedPlan
from pipeline.workdir.artefacts import Kind
from pipeline.workdir.manifests import Quotas
from pipeline.workdir.pointer import mean_shares, served_shares
from pipeline.workdir.round_report import Outcome, Report

_log = logging.getLogger(__name__)


def finish_stage(feed: Feed, artefact: Kind, ticket: int) -> Kind:
    """Mark the artefact as used by this round, whether the stage built it or found it."""
    feed.workdir.tickets.stamp(artefact, ticket)
    _log.info("%s: %s users", artefact.ref, f"{artefact.users:,}")
    return artefact


def report_round(
    feed: Feed, quotas: Quotas, outcome: Outcome, verdict: Verdict | None, publish_seconds: float
) -> Report:
    report = _report(feed, quotas, outcome, publish_seconds).changed(warnings=[], monthly_ratios={})
    if verdict:
        report = report.changed(warnings=[*verdict.faults, *verdict.warnings], monthly_ratios=verdict.monthly_ratios)
    return _saved(feed, report)


@contextmanager
def reporting_failure(feed: Feed, quotas: Quotas | None = None) -> Iterator[None]:
    try:
        yield
    except OutdatedPlan:  # after which the round goes on
        raise
    except Exception as error:
        report_failure(feed, error, quotas)
        raise


def report_failure(feed: Feed, error: BaseException, quotas: Quotas | None = None) -> None:
    # Only our own messages are known to hold no password.
    cause = str(error) if isinstance(error, FeedquotaError) else type(error).__name__
    outcome: Outcome = "refused" if isinstance(error, Refused) else "failed"
    report = _report(feed, quotas, outcome).changed(error=cause)
    if isinstance(error, FailedChecks):
        verdict = error.verdict
        report = report.changed(findings=verdict.faults, last_clean=verdict.last_clean)
        report = report.changed(warnings=verdict.warnings, monthly_ratios=verdict.monthly_ratios)
    _saved(feed, report, push=not isinstance(error, Stranger))


def _saved(feed: Feed, report: Report, *, push: bool = True) -> Report:
    try:
        feed.workdir.reports.save(report)
    except OSError as error:
        _log.warning("Warning: could not save the round's report. %s", error)
    export_metrics(feed, report=report, push=push)
    return report


def _report(feed: Feed, quotas: Quotas | None, outcome: Outcome, publish_seconds: float = 0) -> Report:
    if quotas is None:
        return Report(outcome=outcome, finished=time.time())
    lineage, ticket = feed.workdir.artefacts.ancestors(quotas), feed.workdir.tickets.of(quotas)
    snapshot, scores = lineage.sequences, lineage.scores
    scored = scores.scored if scores and scores.built_under(ticket) else 0
    seconds = {made.kind: made.finished - made.started if made.built_under(ticket) else 0 for made in lineage.artefacts}
    seconds["publish"] = publish_seconds
    return Report(
        outcome=outcome,
        version=quotas.name,
        day=quotas.day,
        cutoff=quotas.cutoff,
        users=quotas.users,
        bundle=quotas.bundle,
        rows=snapshot.rows if snapshot else None,
        repeats=sum(volume.repeats for volume in snapshot.volumes.values()) if snapshot else None,
        rejects=snapshot.rejects if snapshot else {},
        users_scored=scored,
        users_reused=quotas.users - scored,
        shares=mean_shares(quotas.slots, quotas.arms),
        served_shares=served_shares(quotas.slots, quotas.arms),
        seconds={stage: round(spent, 2) for stage, spent in seconds.items()},
        finished=time.time(),
    )
