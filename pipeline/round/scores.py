"""The second stage: each user's probabilities over tokens, by the current bundle and by any arm's own."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass

from pipeline.config.model import ModelSettings
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.models.bundle import Bundle
from pipeline.round.plan import Arm, Plan
from pipeline.round.report import finish_stage
from pipeline.scoring.bundles import require_bundle
from pipeline.scoring.in_spark import base_for_scores, score_snapshot, scorer_for
from pipeline.scoring.trend import trend_after
from pipeline.scoring.workers import Scorer
from pipeline.workdir.artefacts import name_after
from pipeline.workdir.manifests import Scores, Sequences

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoundScores:
    """Each covers every user, so that a ramp needs no scoring."""

    common: Scores
    own: dict[str, Scores]  # of the arms that have their own

    def of(self, arm: Arm) -> Scores:
        return self.own.get(arm.name, self.common)


def score_users(feed: Feed, plan: Plan, sequences: Sequences) -> RoundScores:
    # A later round may have found the same sequences. Its ticket must not pass to this plan's older bundle.
    ticket = min(plan.ticket, feed.workdir.tickets.of(sequences))
    common = score_with(feed, sequences, require_bundle(feed, plan.bundle), feed.settings.model, rebuild=plan.rebuild)
    finish_stage(feed, common, ticket)
    return score_arms(feed, plan, common)


def score_arms(feed: Feed, plan: Plan, common: Scores, kept: Mapping[str, Scores] | None = None) -> RoundScores:
    """Adds the scores of the arms that have their own, but for those that are `kept` from an earlier plan."""
    tickets, own = feed.workdir.tickets, {}
    for arm in plan.arms:
        if arm.has_own_scores:
            own[arm.name] = (kept or {}).get(arm.name) or _score_arm(feed, plan, arm, common)
            tickets.stamp(own[arm.name], tickets.of(common))
    return RoundScores(common, own)


def score_with(
    feed: Feed, sequences: Sequences, bundle: Bundle, model: ModelSettings, *, rebuild: bool = False
) -> Scores:
    artefacts, started = feed.workdir.artefacts, time.time()
    if model.kind == "counts" and bundle.facts.kept is None:
        _log.warning("Warning: bundle %s has no counts head, so its statistical predictor serves.", bundle.id)
    scorer = scorer_for(feed, bundle, model)
    last_day = Cutoff(sequences.cutoff, feed.settings.timezone).last_whole_day
    trend = trend_after(last_day, sequences.volumes, bundle, model.head, feed.settings)
    name = scores_name(sequences.name, scorer, trend)
    if not rebuild and (finished := artefacts.reusable(Scores, name)):
        return finished
    sequences = artefacts.checked(sequences)
    base = None if rebuild else base_for_scores(artefacts, sequences, scorer, name)
    attempt = artefacts.begin(Scores, name, sequences, started=started, over=base)
    with feed.spark("score the sequences") as spark:
        scores = score_snapshot(spark, feed.workdir, sequences, scorer, attempt, from_scratch=rebuild)
        return artefacts.commit(scores.changed(trend=trend))


def scores_name(sequences_name: str, scorer: Scorer, trend: dict[str, float]) -> str:
    """Arms that share a bundle and a model find the same scores."""
    return name_after(sequences_name, scorer.key, *([trend] if trend else []))


def _score_arm(feed: Feed, plan: Plan, arm: Arm, common: Scores) -> Scores:
    if common.source is None:
        raise InputError(
            f"The arm {arm.name} has a model of its own, which --scores gives no clicks to score. "
            "Run without --scores, or stop the experiment."
        )
    sequences = feed.workdir.artefacts.require(Sequences, common.source)
    bundle = require_bundle(feed, arm.bundle or common.bundle)
    return score_with(feed, sequences, bundle, arm.settings.model, rebuild=plan.rebuild)
