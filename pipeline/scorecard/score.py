"""Scores a day, and stores its card, its metrics and its page."""

import logging
from collections import Counter
from datetime import UTC, date, datetime
from functools import cache

from pipeline.cutoff import DAY, Cutoff, end_of_day
from pipeline.feed import Feed
from pipeline.models.bundle import Bundle
from pipeline.probes.measure import measure_days
from pipeline.records import Json
from pipeline.reporting.metrics import export_metrics, may_push
from pipeline.scorecard.clicks import ActiveUsers, NothingToScore
from pipeline.scorecard.figures import cohorts_in, figures_of, is_below_baseline
from pipeline.scorecard.narrowing import narrowing
from pipeline.scorecard.report import html_report
from pipeline.scorecard.serving import Serving, contexts_and_edges, load_versions, spans_of
from pipeline.scorecard.shown import shown_against_served
from pipeline.scorecard.visits import VisitFinder, Visits, clicks_during
from pipeline.workdir.scorecards import Card, CardInContext, ServedVersion
from pipeline.workdir.timeline import Span

_log = logging.getLogger(__name__)

_SHOWN_DAYS = 90


def scorecard(feed: Feed, cutoff: Cutoff, *, rehearsal: bool = False) -> Json:
    """Score the day that `cutoff` ends."""
    cards = feed.workdir.scorecards
    card = _score(feed, cutoff, rehearsal)
    stored = cards.find(card.day, rehearsal=rehearsal)
    if stored and set(card.missing_versions) - set(stored.missing_versions):
        _log.warning("Warning: %s was scored before with more of its versions. That card stands.", card.day)
        card = stored
    cards.save(card)
    history = _history(feed, card.day, rehearsal)
    standing = _standing(feed, history)
    if not rehearsal:
        latest = cards.days()[-1]
        up_to_latest = history if latest == card.day else _history(feed, latest, rehearsal)
        cards.set_latest(_standing(feed, up_to_latest or history))
        export_metrics(feed, push=may_push(feed))
    page = html_report(feed.settings.label, standing, history)
    prefix = "scorecard_rehearsal" if rehearsal else "scorecard"
    report = feed.workdir.reports.save_page(f"{prefix}_{card.day}", page)
    trends = standing.model_dump(include={"days_below_baseline", "narrowing"})
    return {"day": str(card.day)} | card.model_dump(mode="json", exclude={"cohorts"}) | trends | {"report": report}


def _score(feed: Feed, cutoff: Cutoff, rehearsal: bool) -> Card:
    spans = spans_of(feed, cutoff, rehearsal)
    if not (versions := load_versions(feed, spans)):
        way_out = "" if rehearsal else " or, if the rounds were run on a past log, pass --rehearsal"
        raise NothingToScore(f"Nothing was live on {cutoff.day}. Choose a later day{way_out}.")
    missing = [name for name, quotas in versions.items() if quotas is None]
    if len(missing) == len(versions):
        raise NothingToScore(
            f"The workdir no longer has what was served on {cutoff.day}: {', '.join(missing)}. "
            "Score each day within retention.daily. A day that was scored has its card in scorecards/."
        )
    if missing:
        _log.warning("Warning: the workdir no longer has %s, so those hours are left out.", ", ".join(missing))
    servings, gaps = [], []
    for span in spans:
        if span.pointer and (quotas := versions[span.pointer.version]):
            servings.append(Serving(feed, span, quotas))
        else:
            gaps.append(span)
    visits, left_out = _visits(feed, cutoff, servings, gaps)
    if not any(one.pages for one in visits):
        raise NothingToScore(f"Nobody clicked under a quota on {cutoff.day}, so there is nothing to score.")
    if any(arm.probes for serving in servings for arm in serving.quotas.arms):
        measure_days(feed, [cutoff.day], rehearsal=rehearsal)  # once the day has a card, its versions may go
    overall = figures_of(visits)
    arms = dict.fromkeys(one.arm for one in visits)
    return Card(
        **dict(overall),
        day=cutoff.day,
        rehearsal=rehearsal,
        below_baseline=is_below_baseline(overall),
        arms={arm: figures_of([one for one in visits if one.arm == arm]) for arm in arms},
        versions=[_served(span.pointer.version, span) for span in spans if span.pointer],
        missing_versions=missing,
        left_out=left_out,
        cohorts=cohorts_in(visits),
        shown=shown_against_served(feed, cutoff, servings),
    )


def _visits(feed: Feed, cutoff: Cutoff, servings: list[Serving], gaps: list[Span]) -> tuple[list[Visits], Counter[str]]:
    """The day's visits, and the number of clicks that could not be judged, by reason."""
    bundles = feed.workdir.bundles

    @cache
    def baseline(bundle_id: str | None) -> Bundle | None:
        return bundles.read(bundle_id) if bundle_id else bundles.current()

    finders = [VisitFinder(feed, serving, baseline(serving.quotas.bundle)) for serving in servings]
    earliest = min(cutoff.start_of(cutoff.day), *(finder.knew_until for finder in finders))
    left_out = Counter[str]()
    active, sampled = ActiveUsers(feed, cutoff, earliest), list[str]()
    with active.histories() as files:
        for user_ids, users in files.read_with_ids():
            sampled.extend(user_ids)
            for finder in finders:
                finder.add(user_ids, users)
            for gap in gaps:
                left_out["missing_version" if gap.pointer else "nothing_live"] += len(clicks_during(gap, users).time)
    contexts, edges = contexts_and_edges(servings)
    clicks = active.clicks_in_context(sampled, contexts, edges)
    periods = (clicks.where(clicks.period == edges.index(serving.edges[0])) for serving in servings)
    return [visits for one, own in zip(finders, periods, strict=True) for visits in one.visits(own)], left_out


def _history(feed: Feed, last: date, rehearsal: bool) -> list[Card]:
    """The recent cards up to `last`, oldest first."""
    cards = feed.workdir.scorecards
    days = (day for day in cards.days(rehearsal=rehearsal) if 0 <= (last - day).days < _SHOWN_DAYS)
    return list(filter(None, (cards.find(day, rehearsal=rehearsal) for day in days)))


def _standing(feed: Feed, history: list[Card]) -> CardInContext:
    card = history[-1]
    bad_days = {one.day for one in history if one.below_baseline}
    in_a_row = next(age for age in range(len(history) + 1) if card.day - DAY * age not in bad_days)
    day_end = end_of_day(card.day, feed.settings.timezone)
    return CardInContext(card=card, day_end=day_end, days_below_baseline=in_a_row, narrowing=narrowing(history))


def _served(version: str, span: Span) -> ServedVersion:
    start, end = (datetime.fromtimestamp(seconds, UTC) for seconds in (span.start, span.end))
    return ServedVersion(version=version, start=start, end=end)
