"""Runs the daily round for each day of a range."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from pipeline.config.model import ModelSettings
from pipeline.cutoff import Cutoff, days_between
from pipeline.errors import Damaged, InputError, Refused
from pipeline.feed import Feed
from pipeline.logs.survey import Survey
from pipeline.logs.window import survey_day
from pipeline.records import Json
from pipeline.reporting.progress import progress_bar
from pipeline.round.going_live import go_live, require_redis
from pipeline.round.plan import Plan, resolve_plan
from pipeline.round.quotas import version_name
from pipeline.round.report import reporting_failure
from pipeline.round.run import build_quotas
from pipeline.round.scores import scores_name
from pipeline.round.sequences import snapshot_name
from pipeline.scoring.bundles import require_bundle
from pipeline.scoring.in_spark import scorer_for
from pipeline.scoring.trend import trend_after
from pipeline.workdir.manifests import Quotas


def backfill(
    feed: Feed, first: date, last: date, *, rebuild: bool, allow_empty_day: bool, allow_drift: bool
) -> Iterator[Json]:
    """A refusal keeps its day from going live, but not later days from being built. The first is raised at the end."""
    cutoffs, refusals = _cutoffs(feed, first, last), []
    with reporting_failure(feed):
        require_redis(feed)
    with progress_bar("Backfill", len(cutoffs)) as advance:
        for cutoff in cutoffs:
            with reporting_failure(feed):
                plan = resolve_plan(feed, reuse="none" if rebuild else "current")
                quotas = build_quotas(feed, plan, cutoff, allow_empty_day=allow_empty_day)
            action = "built" if quotas.built_under(feed.workdir.tickets.of(quotas)) else "skipped"
            try:
                outcome = go_live(feed, quotas, allow_drift=allow_drift).outcome
            except Refused as refusal:
                outcome = "refused"
                refusals.append(refusal)
            yield {"day": str(cutoff.day), "action": action, "version": quotas.name, "outcome": outcome}
            advance(1)
    if refusals:
        raise refusals[0]


def dry_run(feed: Feed, first: date, last: date, *, rebuild: bool, allow_empty_day: bool) -> Iterator[Json]:
    """Which days a backfill would build. It writes nothing."""
    feed = feed.for_dry_run()
    cutoffs, plan = _cutoffs(feed, first, last), resolve_plan(feed)
    for cutoff in cutoffs:
        version = _version_for(feed, plan, survey_day(feed, cutoff, allow_empty_day=allow_empty_day))
        is_done = not rebuild and _is_whole(feed, version)
        yield {"day": str(cutoff.day), "action": "skip" if is_done else "build", "version": version}


def _is_whole(feed: Feed, version: str) -> bool:
    with suppress(Damaged):
        if quotas := feed.workdir.artefacts.find(Quotas, version):
            feed.workdir.artefacts.data.verify(quotas)
            return True
    return False


def _version_for(feed: Feed, plan: Plan, survey: Survey) -> str:
    """The name that the stages would end with."""

    def scores_by(bundle_id: str | None, model: ModelSettings) -> str:
        bundle = require_bundle(feed, bundle_id)
        trend = trend_after(survey.log.cutoff.last_whole_day, survey.volumes, bundle, model.head, feed.settings)
        return scores_name(snapshot_name(survey), scorer_for(feed, bundle, model), trend)

    own = {
        arm.name: scores_by(arm.bundle or plan.bundle, arm.settings.model) for arm in plan.arms if arm.has_own_scores
    }
    return version_name(feed, plan, survey.log.cutoff, scores_by(plan.bundle, feed.settings.model), own)


def _cutoffs(feed: Feed, first: date, last: date) -> list[Cutoff]:
    if first > last:
        raise InputError(f"--from {first} is after --to {last}. Swap them.")
    return [Cutoff.after(day, feed.settings.timezone) for day in days_between(first, last)]
