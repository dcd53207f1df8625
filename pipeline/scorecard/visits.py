"""Sets each user's clicks under one version beside the page that it gave them, and the pages of the baselines."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.feed import Feed
from pipeline.models.bundle import Bundle
from pipeline.models.histories import Histories
from pipeline.models.presets import SEQUENCE_LENGTH
from pipeline.models.statistical import TokenCounter
from pipeline.quota.policy import Policy
from pipeline.quota.settings import Objective
from pipeline.quota.similarity import loss_of_clicks
from pipeline.scorecard.serving import Serving, edges_of
from pipeline.training.context_clicks import ContextClicks
from pipeline.workdir.pointer import ServedArm
from pipeline.workdir.timeline import Span

SERVED, WITHOUT_CONTEXT = "served", "served, without context"


@dataclass(frozen=True)
class Visits:
    """The users of one arm who clicked while one version was live. Mixes are (users, slots)."""

    arm: str
    slots: list[str]
    user_id: np.ndarray
    clicks: np.ndarray  # how many each made
    known_clicks: np.ndarray  # how many of their earlier ones the version was made from
    clicked: np.ndarray
    pages: dict[str, np.ndarray]  # what was served, and what each baseline would have. Empty without a quota
    is_fallback: np.ndarray
    objective: Objective
    units: dict[str, float]  # how many clicks, seconds and units of worth they had
    losses: dict[str, dict[str, float]]  # the sum of the log loss over those, by pages and unit


def clicks_during(span: Span, users: Histories) -> Histories:
    start, end = edges_of(span)
    return users.where((users.time >= start) & (users.time < end))


class VisitFinder:
    """It is shown the day's histories, and then gives the visits under one version."""

    def __init__(self, feed: Feed, serving: Serving, baseline: Bundle | None) -> None:
        self._feed, self._serving, self._baseline = feed, serving, baseline
        self._quotas, self._folding = serving.quotas, serving.folding
        self._found: list[tuple[np.ndarray, ...]] = []
        # No later than its start, or the baselines would be told the answer.
        self.knew_until = min(serving.quotas.cutoff, datetime.fromtimestamp(serving.span.start, UTC))

    def add(self, user_ids: np.ndarray, users: Histories) -> None:
        clicks = TokenCounter(clicks_during(self._serving.span, users), len(self._folding.tokens)).sum()
        came = np.flatnonzero(self._folding.has_slot(clicks))
        known = self._known(users.of_users(came))
        self._found.append((user_ids[came], clicks[came], known.lengths, self._statistical(known)))

    def visits(self, in_context: ContextClicks) -> Iterator[Visits]:
        """`in_context` has the clicks of this interval."""
        if not self._found:
            return
        found = list(map(np.concatenate, zip(*self._found, strict=True)))
        in_context = in_context.folded(self._folding)
        # A user who was erased between the two reads of the log has no clicks in context.
        in_both = pd.Index(found[0]).isin(in_context.user_id)
        user_ids, clicks, known_clicks, statistical = (column[in_both] for column in found)
        has_slot = self._folding.has_slot(np.eye(len(self._folding.tokens)))
        for arm, own, served, is_fallback in self._serving.members(user_ids):
            shares = {SERVED: served} | self._baselines(arm, statistical[own]) if arm.fallback else {}
            visits = Visits(
                arm=arm.name,
                slots=self._folding.slots,
                user_id=user_ids[own],
                clicks=clicks[own] @ has_slot,
                known_clicks=known_clicks[own],
                clicked=self._folding.fold(clicks[own]),
                pages={},
                is_fallback=is_fallback,
                objective=self._quotas.policies[arm.name].quota.objective,
                units={},
                losses={},
            )
            yield self._with_pages(visits, arm, shares, in_context) if shares else visits

    def _with_pages(
        self, visits: Visits, arm: ServedArm, shares: dict[str, np.ndarray], clicks: ContextClicks
    ) -> Visits:
        """Each click met the page of its own context. A user's page is the mean of those."""
        user = pd.Index(visits.user_id).get_indexer(clicks.user_id)
        clicks, user = clicks.where(user >= 0), user[user >= 0]

        def page(shares: np.ndarray, rows: ContextClicks | None) -> np.ndarray:
            return self._serving.pages(arm, shares[user], visits.is_fallback[user], rows)

        def by_user(pages: np.ndarray) -> np.ndarray:
            sums = np.stack([np.bincount(user, clicks.clicks * part) for part in pages.T], axis=1)
            return sums / sums.sum(axis=1, keepdims=True)

        pages = {name: page(own, clicks) for name, own in shares.items()}
        judged = pages | (
            {WITHOUT_CONTEXT: page(shares[SERVED], None)} if self._serving.contexts[arm.name] and clicks.values else {}
        )
        units = clicks.units(visits.objective)
        losses = {name: loss_of_clicks(own, clicks.kind) for name, own in judged.items()}
        return replace(
            visits,
            pages={name: by_user(own) for name, own in pages.items()},
            units={unit: float(weights.sum()) for unit, weights in units.items()},
            losses={name: {unit: float(loss @ own) for unit, own in units.items()} for name, loss in losses.items()},
        )

    def _known(self, users: Histories) -> Histories:
        """The clicks that the version's own round had."""
        settings = self._feed.settings
        cutoff = Cutoff(self.knew_until, settings.timezone)
        start = cutoff.start_of(cutoff.window(settings.clicks.lookback_days)[0])
        known = users.where((users.time >= epoch_ms(start)) & (users.time < epoch_ms(cutoff.instant)))
        return known.latest(SEQUENCE_LENGTH)

    def _statistical(self, known: Histories) -> np.ndarray:
        if self._baseline is None:
            return np.empty((len(known), 0))
        return self._baseline.statistical.predict(known.renumbered(self._feed.settings.tokens, self._baseline.tokens))

    def _baselines(self, arm: ServedArm, statistical: np.ndarray) -> dict[str, np.ndarray]:
        """The baselines' shares, under the arm's own objective, weights and targets, which so cost every side alike."""
        if self._baseline is None:
            return {}
        applied = self._quotas.policies[arm.name]
        policy = Policy(self._baseline.tokens, self._folding.modalities, applied.quota, applied.multipliers)
        policy = policy.aimed({}, applied.durations)
        population = np.tile(self._baseline.statistical.population, (len(statistical), 1))
        predicted = {"statistical": statistical, "population": population}
        return {name: policy.published(policy.fold(probabilities)) for name, probabilities in predicted.items()}
