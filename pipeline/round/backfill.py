"""Runs the daily round for each day of a range."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import partial

from pipeline.artefacts.catalog import artefact_name
from pipeline.artefacts.manifests import Quotas
from pipeline.config.model import ModelSettings
from pipeline.cutoff import Cutoff, days_between
from pipeline.errors import Damaged, InputError, Refused
from pipeline.feed import Feed
from pipeline.records import Json
from pipeline.reporting.progress import progress_bar
from pipeline.round.plan import Plan, resolve_plan
from pipeline.round.quotas import version_inputs
from pipeline.round.round import Round
from pipeline.round.scores import scores_inputs
from pipeline.scoring.bundles import require_bundle
from pipeline.scoring.in_spark import scorer_for
from pipeline.scoring.trend import trend_after
from pipeline.sequences.snapshots import snapshot_name
from pipeline.sequences.survey import Survey
from pipeline.sequences.window import survey_day


def backfill(
    feed: Feed, first: date, last: date, *, rebuild: bool, allow_empty_day: bool, allow_drift: bool
) -> Iterator[Json]:
    """Run each day's round. One that is refused at publishing does not stop later days, and is raised at the end."""
    cutoffs = _cutoffs(feed, first, last)
    refusals = []
    with progress_bar("Backfill", len(cutoffs)) as advance:
        for cutoff in cutoffs:
            day = Round(
                feed, reuse="none" if rebuild else "current", allow_empty_day=allow_empty_day, allow_drift=allow_drift
            )
            try:
                outcome = day.perform(partial(day.run, cutoff)).outcome
            except Refused as refusal:
                if day.candidate is None:
                    raise
                outcome = "refused"
                refusals.append(refusal)
            assert day.candidate
            action = "built" if day.candidate.built_under(feed.artefacts.tickets.of(day.candidate)) else "skipped"
            yield {"day": str(cutoff.day), "action": action, "version": day.candidate.name, "outcome": outcome}
            advance(1)
    if refusals:
        raise refusals[0]


def dry_run(feed: Feed, first: date, last: date, *, rebuild: bool, allow_empty_day: bool) -> Iterator[Json]:
    """Which days a backfill would build. It writes nothing."""
    feed = feed.for_dry_run()
    cutoffs = _cutoffs(feed, first, last)
    plan = resolve_plan(feed)
    for cutoff in cutoffs:
        version = _version_for(feed, plan, survey_day(feed, cutoff, allow_empty_day=allow_empty_day))
        is_done = not rebuild and _is_whole(feed, version)
        yield {"day": str(cutoff.day), "action": "skip" if is_done else "build", "version": version}


def _is_whole(feed: Feed, version: str) -> bool:
    with suppress(Damaged):
        if quotas := feed.artefacts.find(Quotas, version):
            feed.artefacts.data.verify(quotas)
            return True
    return False


def _version_for(feed: Feed, plan: Plan, survey: Survey) -> str:
    """The name that the stages would end with."""

    def scores_by(bundle_id: str | None, model: ModelSettings) -> str:
        bundle = require_bundle(feed, bundle_id)
        trend = trend_after(survey.log.cutoff.last_whole_day, survey.volumes, bundle, model.head, feed.settings)
        return artefact_name(snapshot_name(survey), scores_inputs(scorer_for(feed, bundle, model), trend))

    own = {
        arm.name: scores_by(arm.bundle or plan.bundle, arm.settings.model) for arm in plan.arms if arm.has_own_scores
    }
    common = scores_by(plan.bundle, feed.settings.model)
    return artefact_name(common, version_inputs(feed, plan, survey.log.cutoff, own, kept={}))


def _cutoffs(feed: Feed, first: date, last: date) -> list[Cutoff]:
    if first > last:
        raise InputError(f"--from {first} is after --to {last}. Swap them.")
    return [Cutoff.after(day, feed.settings.timezone) for day in days_between(first, last)]
