"""Sets each user's clicks under one version beside the page that it gave them, and the pages of the baselines."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from feedquota_client.keys import point_of
from pipeline.artefacts.deltas import rows_of_users
from pipeline.artefacts.manifests import Quotas
from pipeline.columns import to_matrix
from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.feed import Feed
from pipeline.models.bundle import Bundle
from pipeline.models.histories import Histories
from pipeline.models.presets import SEQUENCE_LENGTH
from pipeline.models.statistical import TokenCounter
from pipeline.quota import vectorised
from pipeline.quota.context import Context
from pipeline.quota.policy import Policy
from pipeline.quota.similarity import loss_of_clicks
from pipeline.training.context_clicks import ContextClicks
from pipeline.workdir.pointer import Pointer, ServedArm
from pipeline.workdir.timeline import Span

SERVED, WITHOUT_CONTEXT = "served", "served, without context"

_NUMBERS = pa.list_(pa.int16())
_NO_ROWS = pa.schema({"user_id": pa.string(), "arm": pa.int8(), "shares": _NUMBERS, "counts": _NUMBERS}).empty_table()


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
    units: dict[str, float]  # how many clicks, seconds and units of worth they had
    losses: dict[str, dict[str, float]]  # the sum of the log loss over those, by pages and unit


def clicks_during(span: Span, users: Histories) -> Histories:
    start, end = _edges(span)
    return users.where((users.time >= start) & (users.time < end))


def _edges(span: Span) -> tuple[int, int]:
    return math.ceil(span.start * 1000), math.ceil(span.end * 1000)


class ServingInterval:
    """A stretch of a day with one version. It is shown the day's histories, and then gives its visits."""

    def __init__(self, feed: Feed, span: Span, quotas: Quotas, baseline: Bundle | None) -> None:
        assert span.pointer
        self._feed, self._span, self._quotas, self._baseline = feed, span, quotas, baseline
        self._pointer: Pointer = span.pointer
        self._folding = Policy(feed.settings.tokens, quotas.modalities or feed.settings.modalities, feed.settings.quota)
        self._found: list[tuple[np.ndarray, ...]] = []
        self.edges = _edges(span)
        self.contexts = {
            arm.name: [Context.of_pointer(stored, quotas.slots) for stored in arm.context or ()] for arm in quotas.arms
        }
        # No later than its start, or the baselines would be told the answer.
        self.knew_until = min(quotas.cutoff, datetime.fromtimestamp(span.start, UTC))

    def add(self, user_ids: np.ndarray, users: Histories) -> None:
        clicks = TokenCounter(clicks_during(self._span, users), len(self._folding.tokens)).sum()
        came = np.flatnonzero(self._folding.has_slot(clicks))
        known = self._known(users.of_users(came))
        self._found.append((user_ids[came], clicks[came], known.lengths, self._statistical(known)))

    def visits(self, in_context: ContextClicks) -> Iterator[Visits]:
        """`in_context` has the clicks of this interval."""
        if not self._found:
            return
        user_ids, clicks, known_clicks, statistical = map(np.concatenate, zip(*self._found, strict=True))
        rows = self._stored_rows(user_ids)
        arm_numbers = self._arm_numbers(user_ids, rows)
        has_slot = self._folding.has_slot(np.eye(len(self._folding.tokens)))
        in_context = in_context.folded(self._folding)
        for number, arm in enumerate(self._pointer.arms):
            # A user who was erased between the two reads of the log has no clicks in context.
            if not (own := (arm_numbers == number) & pd.Index(user_ids).isin(in_context.user_id)).any():
                continue
            own_rows = rows.filter(own)
            shares = {SERVED: _served(arm, own_rows)} | self._baselines(arm, statistical[own]) if arm.fallback else {}
            visits = Visits(
                arm=arm.name,
                slots=self._folding.slots,
                user_id=user_ids[own],
                clicks=clicks[own] @ has_slot,
                known_clicks=known_clicks[own],
                clicked=self._folding.fold(clicks[own]),
                pages={},
                is_fallback=own_rows["arm"].is_null().to_numpy(zero_copy_only=False),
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
        contexts = self.contexts[arm.name]

        def page(shares: np.ndarray, contexts: list[Context]) -> np.ndarray:
            whole = shares[user]
            if contexts:
                whole = vectorised.quantise(clicks.in_context(whole, visits.is_fallback[user], contexts, visits.slots))
            return vectorised.mean_counts(whole, arm.rules, arm.rounding) / arm.page_size

        def by_user(pages: np.ndarray) -> np.ndarray:
            sums = np.stack([np.bincount(user, clicks.clicks * part) for part in pages.T], axis=1)
            return sums / sums.sum(axis=1, keepdims=True)

        pages = {name: page(own, contexts) for name, own in shares.items()}
        judged = pages | ({WITHOUT_CONTEXT: page(shares[SERVED], [])} if contexts else {})
        units = clicks.units(self._quotas.policies[arm.name].quota.objective)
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

    def _stored_rows(self, user_ids: np.ndarray) -> pa.Table:
        """The version's row for each user, with nulls for those whom the version does not know."""
        artefacts = self._feed.artefacts
        wanted = pa.array(user_ids, pa.string())
        found = rows_of_users(artefacts.data, artefacts.verify_and_purge(self._quotas), wanted) or _NO_ROWS
        return found.take(pc.index_in(wanted, found["user_id"]))

    def _arm_numbers(self, user_ids: np.ndarray, rows: pa.Table) -> np.ndarray:
        """Each user's arm. That of an unknown user follows from their point, as it does in a reader."""
        numbers = rows["arm"].fill_null(-1).to_numpy().copy()
        if (salt := self._pointer.experiment) is None:
            return np.zeros_like(numbers)
        unknown = np.flatnonzero(numbers < 0)
        points = np.array([point_of(salt, user) for user in user_ids[unknown]])
        for number, arm in enumerate(self._pointer.arms):
            for start, end in arm.points:
                numbers[unknown[(start <= points) & (points < end)]] = number
        return numbers


def _served(arm: ServedArm, rows: pa.Table) -> np.ndarray:
    """Each user's shares, in ten-thousandths."""
    is_known = rows["arm"].is_valid().to_numpy(zero_copy_only=False)
    shares = np.tile(arm.fallback, (len(rows), 1))
    shares[is_known] = to_matrix(rows["shares"], len(arm.fallback))
    return shares
