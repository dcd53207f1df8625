"""Prometheus metrics. A batch job has no server to scrape, so they go to a file or a Pushgateway."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from http.client import HTTPException
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from prometheus_client import CollectorRegistry, Gauge, generate_latest, push_to_gateway
from prometheus_client.exposition import basic_auth_handler

from pipeline.errors import FeedquotaError
from pipeline.feed import Feed
from pipeline.publishing import Publisher
from pipeline.workdir.experiments import Standing
from pipeline.workdir.pointer import Hold, Pointer, served_shares
from pipeline.workdir.reports import Report
from pipeline.workdir.scorecards import CardInContext, Shown

_log = logging.getLogger(__name__)

_Record = TypeVar("_Record")


def export_metrics(
    feed: Feed, *, report: Report | None = None, publisher: Publisher | None = None, push: bool = True
) -> None:
    """Save and push the metrics. The workdir stands in for a missing `report` or `publisher`. A failure only warns.

    A gateway keeps one set of metrics for a feed, so only the owner of its namespace may `push`.
    """
    name, reports = feed.settings.label, feed.workdir.reports
    source = publisher or feed.workdir.ledger
    live, hold = _if_readable(source.last_live), _if_readable(source.hold)
    report = report or _if_readable(reports.last)
    registry = _collect(name, live, hold, report, _if_readable(feed.workdir.scorecards.latest))
    if live and (standing := _if_readable(feed.workdir.experiments.standing)):
        _add_guards(registry, name, live, standing)
    try:
        reports.save_metrics(generate_latest(registry))
    except OSError as error:
        _log.warning("Warning: could not save the metrics. %s", error)
    try:
        if push and (gateway := feed.settings.metrics.pushgateway):
            _push(gateway.get_secret_value(), name, registry)
    except (OSError, HTTPException, ValueError) as error:
        _log.warning("Warning: could not push the metrics to metrics.pushgateway: %.200s", error)


def may_push(feed: Feed) -> bool:
    """True for the namespace's owner. A copy of the workdir must not replace the owner's metrics at the gateway."""
    if not feed.settings.metrics.pushgateway:
        return False
    try:
        with feed.publisher() as publisher:
            return publisher.is_owner()
    except FeedquotaError as error:
        _log.warning("Warning: the metrics are not pushed. %s", error)
        return False


def _if_readable(read: Callable[[], _Record | None]) -> _Record | None:
    try:
        return read()
    except (FeedquotaError, OSError) as error:
        _log.warning("Warning: some metrics are left out. %s", error)
        return None


def _collect(
    feed: str, live: Pointer | None, hold: Hold | None, report: Report | None, scored: CardInContext | None
) -> CollectorRegistry:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, value: float | None) -> None:
        if value is not None:
            Gauge(f"feedquota_{name}", meaning, ["feed"], registry=registry).labels(feed).set(value)

    def gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> None:
        family = Gauge(f"feedquota_{name}", meaning, ["feed", label], registry=registry)
        for key, value in values.items():
            family.labels(feed, key).set(value)

    gauge("hold_since_timestamp_seconds", "When the hold began, or 0.", hold.since.timestamp() if hold else 0)
    if live:
        gauge("live_cutoff_timestamp_seconds", "The live version's cutoff.", live.cutoff.timestamp())
        gauge("live_stale_timestamp_seconds", "When readers start to call it stale.", live.stale_at)
        gauge("live_users", "Users in the live version.", live.users)
        on_pages = served_shares(live.slots, live.arms)
        gauges("live_served_share", "Each slot's part of a page, after floors and caps.", "slot", on_pages)
    if report:
        gauge("round_timestamp_seconds", "When the last round ended.", report.finished)
        gauge("round_failed", "1 if the last round failed or was refused.", report.outcome in ("failed", "refused"))
    if report and report.version:
        gauge("round_rows", "Good rows in its window.", report.rows)
        gauge("round_repeated_rows", "Those of them that repeat a click.", report.repeats)
        gauges("round_monthly_ratio", "To the same figure four weeks earlier.", "figure", report.monthly_ratios)
        gauges("round_rejected_rows", "Bad rows in its window.", "reason", report.rejects)
        gauge("round_users_scored", "Users whom the model scored.", report.users_scored)
        gauge("round_users_reused", "Users whose score was reused.", report.users_reused)
        gauges("round_share", "The mean share of each slot.", "slot", report.shares)
        gauges("round_served_share", "Each slot's part of a page, after floors and caps.", "slot", report.served_shares)
        gauges("round_stage_seconds", "Time spent in each stage.", "stage", report.seconds)
    if scored:
        card = scored.card
        gauge("scorecard_day_end_timestamp_seconds", "When the last scored day ended.", scored.day_end.timestamp())
        gauge("scorecard_cases", "Users who were judged.", card.cases)
        for metric in ("cosine", "log_loss"):
            fits = {name: getattr(pages, metric) for name, pages in card.fits.items()}
            gauges(f"scorecard_{metric}", "Between the pages and the clicks.", "pages", fits)
        by_arm = {name: arm.cosine for name, arm in card.arms.items() if arm.cosine is not None}
        gauges("scorecard_arm_cosine", "Between each arm's pages and its clicks.", "arm", by_arm)
        gauges("scorecard_served_share", "Each slot's part of a page.", "slot", card.served_shares)
        gauges("scorecard_clicked_share", "Each slot's part of the clicks.", "slot", card.clicked_shares)
        gauge("scorecard_zero_slot_share", "The part of the users with a slot at zero.", card.zero_slot_share)
        gauge("scorecard_effective_slots", "How many equal slots a page is as varied as.", card.effective_slots)
        gauge("scorecard_narrowing", "The part of those that was lost within 28 days.", scored.narrowing)
        gauge("scorecard_days_below_baseline", "Clearly worse days in a row.", scored.days_below_baseline)
        gauge("scorecard_missing_versions", "Versions that were served but are gone.", len(card.missing_versions))
        _add_shown(registry, feed, card.shown or Shown())
    return registry


def _add_shown(registry: CollectorRegistry, feed: str, shown: Shown) -> None:
    gap, ignored = (
        Gauge(f"feedquota_scorecard_{name}", meaning, ["feed", "arm", "slot"], registry=registry)
        for name, meaning in {
            "shown_gap": "A slot's part of what was shown, less its part of what was served.",
            "quota_ignored": "1 if what was shown of a slot clearly did not follow its quotas.",
        }.items()
    )
    for arm, slots in shown.arms.items():
        for slot, one in slots.items():
            gap.labels(feed, arm, slot).set(one.shown - one.served)
            ignored.labels(feed, arm, slot).set(bool(one.ignored))


def _add_guards(registry: CollectorRegistry, feed: str, live: Pointer, standing: Standing) -> None:
    """Only for the arms that are being served, so that stopping one ends its alert."""
    if standing.experiment != live.experiment:
        return
    meaning, labels = "1 if the arm loses more than the guard accepts.", ["feed", "experiment", "arm", "metric"]
    guards = Gauge("feedquota_experiment_guard_broken", meaning, labels, registry=registry)
    for arm in (arm.name for arm in live.arms if arm.points):
        for metric, is_broken in standing.guards_broken.get(arm, {}).items():
            guards.labels(feed, standing.experiment, arm, metric).set(is_broken)
    name, meaning = "feedquota_experiment_day_end_timestamp_seconds", "When the last day in its report ended."
    Gauge(name, meaning, labels[:2], registry=registry).labels(feed, live.experiment).set(standing.day_end.timestamp())


def _push(url: str, feed: str, registry: CollectorRegistry) -> None:
    parts = urlsplit(url)
    login = {"username": unquote(parts.username or ""), "password": unquote(parts.password)} if parts.password else {}
    without_login = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    handler = partial(basic_auth_handler, **login)  # type: ignore[arg-type]
    push_to_gateway(without_login, "feedquota", registry, {"feed": feed}, timeout=10, handler=handler)
