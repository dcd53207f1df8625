"""Tries a policy on the live round's scores, and publishes nothing."""

import logging

import numpy as np

from pipeline.artefacts.tables import read_table
from pipeline.config import Settings
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.quota.objective import warn_of_stand_ins
from pipeline.quota.policy import Policy
from pipeline.quota.settings import QuotaSettings
from pipeline.quota.similarity import cosine
from pipeline.records import Json
from pipeline.scoring.sample import ActivitySample

_log = logging.getLogger(__name__)

_NOTICEABLE = 0.005  # of a user's pages


def preview(feed: Feed, proposed: Settings) -> Json:
    """Compare the `proposed` policy with the live one, or with the control's while an experiment runs."""
    artefacts = feed.artefacts
    lineage = artefacts.lineage_of_version(feed.workdir.ledger.live_version())
    scores, quotas = lineage.scores, lineage.quotas
    if scores is None or quotas is None:
        raise InputError(f"{feed.settings.workdir} has no live round to try a policy on. Run `feedquota run` first.")
    scores = artefacts.verify_and_purge(scores)
    with feed.spark("sample the scores") as spark:
        sample = ActivitySample(artefacts, scores, read_table(spark, artefacts, scores))
    live = Policy(scores.tokens, quotas.modalities, quotas.policies[quotas.arms[0].name].quota)
    for adjusted in sorted({live.settings.policy, proposed.quota.policy} - {"plain"}):
        _log.warning('Warning: a preview leaves out the moves of the policy "%s", both before and after.', adjusted)
    policies = (policy.aimed(scores.trend, scores.durations) for policy in (live, proposed.policy(scores.tokens)))
    before, after = map(sample.solve, policies)
    if proposed.quota.objective.minutes and scores.durations:
        warn_of_stand_ins(scores.durations, proposed.modalities)
    slots = list(dict.fromkeys([*after.slots, *before.slots]))

    def by_slot(policy: Policy, shares: np.ndarray) -> np.ndarray:
        return shares @ np.equal.outer(policy.slots, slots)

    for_clicks = Policy(scores.tokens, proposed.modalities, QuotaSettings()).aimed(scores.trend, None)
    predicted = by_slot(for_clicks, for_clicks.fold(sample.probabilities))
    pages = [by_slot(policy, policy.mean_page(policy.fold(sample.probabilities))) for policy in (before, after)]
    shares = [dict(zip(slots, sample.traffic.shares(page).tolist(), strict=True)) for page in pages]
    fits = [float(np.average(cosine(page, predicted), weights=sample.activity)) for page in pages]
    affected = np.average(np.abs(pages[1] - pages[0]).sum(axis=1) / 2 > _NOTICEABLE, weights=sample.users)
    return {
        "version": quotas.name,
        "users": quotas.users,
        "shares_before": shares[0],
        "shares_after": shares[1],
        "objective": after.by_token.get("objective", {}),
        "weights": after.by_token.get("weights", {}),
        "multipliers": after.multipliers,
        "users_affected": round(affected * quotas.users),
        "cosine_before": fits[0],
        "cosine_after": fits[1],
        "cosine_given_up": fits[0] - fits[1],
    }
