"""Prometheus metrics. A batch job has no server to scrape, so they go to a file or a Pushgateway."""

import logging
from collections.abc import Mapping
from functools import partial
from urllib.parse import unquote, urlsplit

from prometheus_client import CollectorRegistry, Gauge, generate_latest, push_to_gateway
from prometheus_client.exposition import basic_auth_handler

from pipeline.feed import Feed
from pipeline.workdir.pointer import Hold, Pointer
from pipeline.workdir.reports import Report

_log = logging.getLogger(__name__)


def export_metrics(feed: Feed) -> None:
    """From what the workdir says now. Failing to is only a warning."""
    namespace, ledger, reports = feed.settings.redis.namespace, feed.workdir.ledger, feed.workdir.reports
    registry = _collect(namespace, ledger.last_live(), ledger.hold(), reports.last())
    try:
        reports.save_metrics(generate_latest(registry))
        if gateway := feed.settings.metrics.pushgateway:
            _push(gateway.get_secret_value(), namespace, registry)
    except OSError as error:
        _log.warning("Warning: could not export the metrics: %s", error)


def _collect(namespace: str, live: Pointer | None, hold: Hold | None, report: Report | None) -> CollectorRegistry:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, value: float | None) -> None:
        if value is not None:
            Gauge(f"feedquota_{name}", meaning, ["feed"], registry=registry).labels(namespace).set(value)

    def gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> None:
        family = Gauge(f"feedquota_{name}", meaning, ["feed", label], registry=registry)
        for key, value in values.items():
            family.labels(namespace, key).set(value)

    gauge("hold_since_timestamp_seconds", "When the hold began, or 0.", hold.since.timestamp() if hold else 0)
    if live:
        gauge("live_cutoff_timestamp_seconds", "The live version's cutoff.", live.cutoff.timestamp())
        gauge("live_stale_timestamp_seconds", "When readers start to call it stale.", live.stale_at)
        gauge("live_users", "Users in the live version.", live.users)
    if report:
        gauge("round_timestamp_seconds", "When the last round ended.", report.finished)
        gauge("round_failed", "1 if the last round failed or was refused.", report.outcome in ("failed", "refused"))
    if report and report.version:
        gauge("round_rows", "Good clicks in its window.", report.rows)
        gauges("round_rejected_rows", "Bad rows in its window.", "reason", report.rejects)
        gauge("round_users_scored", "Users whom the model scored.", report.users_scored)
        gauge("round_users_reused", "Users whose score was reused.", report.users_reused)
        gauges("round_share", "The mean share of each slot.", "slot", report.shares)
        gauges("round_stage_seconds", "Time spent in each stage.", "stage", report.seconds)
    return registry


def _push(url: str, namespace: str, registry: CollectorRegistry) -> None:
    parts = urlsplit(url)
    login = {"username": unquote(parts.username or ""), "password": unquote(parts.password)} if parts.password else {}
    without_login = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    handler = partial(basic_auth_handler, **login)  # type: ignore[arg-type]
    push_to_gateway(without_login, "feedquota", registry, {"feed": namespace}, timeout=10, handler=handler)
