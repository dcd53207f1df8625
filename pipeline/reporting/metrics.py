"""Prometheus metrics. A batch job has no server to scrape, so they go to a file or a Pushgateway."""

import logging
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

from prometheus_client import CollectorRegistry, Gauge, generate_latest, push_to_gateway
from prometheus_client.exposition import basic_auth_handler

from pipeline.config import Settings
from pipeline.workdir import Workdir

_log = logging.getLogger(__name__)

Record = dict[str, Any] | None


def collect(namespace: str, live: Record, hold: Record, report: Record) -> CollectorRegistry:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, value: Any, label: str | None = None) -> None:
        """With `label`, `value` maps that label's values to numbers."""
        if value is not None:
            family = Gauge(f"feedquota_{name}", meaning, ["feed", *filter(None, [label])], registry=registry)
            for key, number in value.items() if label else [(None, value)]:
                family.labels(namespace, *filter(None, [key])).set(number)

    def epoch(text: str) -> float:
        return datetime.fromisoformat(text).timestamp()

    gauge("hold_since_timestamp_seconds", "When the hold began, or 0.", epoch(hold["since"]) if hold else 0)
    if live:
        gauge("live_cutoff_timestamp_seconds", "The live version's cutoff.", epoch(live["cutoff"]))
        gauge("live_stale_timestamp_seconds", "When readers start to call it stale.", live["stale_at"])
        gauge("live_users", "Users in the live version.", live["users"])
    if report:
        gauge("round_timestamp_seconds", "When the last round ended.", report["finished"])
        gauge("round_failed", "1 if the last round failed or was refused.", report["outcome"] in ("failed", "refused"))
        gauge("round_rows", "Good clicks in its window.", report.get("rows"))
        gauge("round_rejected_rows", "Bad rows in its window.", report.get("rejects"), "reason")
        gauge("round_users_scored", "Users whom the model scored.", report.get("users_scored"))
        gauge("round_users_reused", "Users whose score was reused.", report.get("users_reused"))
        gauge("round_share", "The mean share of each slot.", report.get("shares"), "slot")
        gauge("round_stage_seconds", "Time spent in each stage.", report.get("seconds"), "stage")
    return registry


def as_text(registry: CollectorRegistry) -> bytes:
    return generate_latest(registry)


def push(url: str, namespace: str, registry: CollectorRegistry) -> None:
    parts = urlsplit(url)
    login = {"username": unquote(parts.username or ""), "password": unquote(parts.password)} if parts.password else {}
    without_login = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    handler = partial(basic_auth_handler, **login)  # type: ignore[arg-type]
    push_to_gateway(without_login, "feedquota", registry, {"feed": namespace}, timeout=10, handler=handler)


def export_metrics(settings: Settings) -> None:
    workdir = Workdir(settings.workdir)
    registry = collect(settings.redis.namespace, next(workdir.swaps(), None), workdir.hold(), workdir.last_report())
    try:
        workdir.save_metrics(as_text(registry))
        if gateway := settings.metrics.pushgateway:
            push(gateway.get_secret_value(), settings.redis.namespace, registry)
    except OSError as error:
        _log.warning("Warning: could not export the metrics: %s", error)
