"""The second stage: each user's probabilities over tokens, by the current bundle and by any arm's own."""

import logging
import time

from pipeline.artefacts.drafts import Draft
from pipeline.artefacts.manifests import Scores, Sequences
from pipeline.config.model import ModelSettings
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.models.bundle import Bundle
from pipeline.round.plan import Arm, Plan, RoundScores
from pipeline.scoring.bundles import contexts_of, require_bundle
from pipeline.scoring.in_spark import score_snapshot, scorer_for
from pipeline.scoring.trend import trend_after
from pipeline.scoring.workers import Scorer

_log = logging.getLogger(__name__)


def score_users(feed: Feed, plan: Plan, sequences: Sequences) -> Scores:
    # A later round may have found the same sequences. Its ticket must not pass to this plan's older bundle.
    ticket = min(plan.ticket, feed.artefacts.tickets.of(sequences))
    return _score(feed, plan, sequences, require_bundle(feed, plan.bundle), feed.settings.model, ticket)


def score_arms(feed: Feed, plan: Plan, known: RoundScores) -> RoundScores:
    """Complete `known` with the scores of each arm that has its own."""
    ticket = feed.artefacts.tickets.of(known.common)
    own = {}
    for arm in plan.arms:
        if arm.has_own_scores:
            own[arm.name] = known.own.get(arm.name) or _score_arm(feed, plan, arm, known.common, ticket)
            feed.artefacts.tickets.stamp(own[arm.name], ticket)
    return RoundScores(known.common, own)


def scores_inputs(scorer: Scorer, trend: dict[str, float]) -> list[object]:
    """What names scores, besides their sequences. Arms that share a bundle and a model find the same ones."""
    return [scorer.key, trend] if trend else [scorer.key]


def _score(feed: Feed, plan: Plan, sequences: Sequences, bundle: Bundle, model: ModelSettings, ticket: int) -> Scores:
    started = time.time()
    if model.kind == "counts" and bundle.facts.kept is None:
        _log.warning("Warning: bundle %s has no counts head, so its statistical predictor serves.", bundle.id)
    scorer = scorer_for(feed, bundle, model)
    last_day = Cutoff(sequences.cutoff, feed.settings.timezone).last_whole_day
    trend = trend_after(last_day, sequences.volumes, bundle, model.head, feed.settings)

    def write(draft: Draft[Scores]) -> Scores:
        with feed.spark("score the sequences") as spark:
            scores = score_snapshot(spark, feed.artefacts, scorer, draft, from_scratch=plan.rebuild)
        contexts = contexts_of(bundle.facts)
        return scores.changed(trend=trend, durations=sequences.durations, contexts=contexts, started=started)

    inputs = scores_inputs(scorer, trend)
    return feed.artefacts.build(Scores, sequences, inputs, write, ticket=ticket, rebuild=plan.rebuild)


def _score_arm(feed: Feed, plan: Plan, arm: Arm, common: Scores, ticket: int) -> Scores:
    if common.source is None:
        raise InputError(
            f"The arm {arm.name} has a model of its own, which --scores gives no clicks to score. "
            "Run without --scores, or stop the experiment."
        )
    sequences = feed.artefacts.require(Sequences, common.source)
    bundle = require_bundle(feed, arm.bundle or common.bundle)
    return _score(feed, plan, sequences, bundle, arm.settings.model, ticket)
