"""What a version gave each user while it was live."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedquota_client.keys import point_of
from pipeline.artefacts.deltas import rows_of_users
from pipeline.artefacts.manifests import Quotas
from pipeline.columns import to_matrix
from pipeline.cutoff import Cutoff
from pipeline.feed import Feed
from pipeline.quota import vectorised
from pipeline.quota.context import Context
from pipeline.quota.policy import Policy
from pipeline.training.context_clicks import ContextClicks
from pipeline.workdir.pointer import ServedArm
from pipeline.workdir.timeline import Span, Timeline

_NO_ROWS = pa.schema({"user_id": pa.string(), "arm": pa.int8(), "shares": pa.list_(pa.int16())}).empty_table()


class Members(NamedTuple):
    """Those of some users who were in one arm."""

    arm: ServedArm
    among: np.ndarray  # true for each of them
    shares: np.ndarray  # (members, slots) in ten-thousandths, with no slots in an arm without a quota
    is_fallback: np.ndarray


def spans_of(feed: Feed, cutoff: Cutoff, rehearsal: bool) -> list[Span]:
    """What was live on the day that `cutoff` ends."""
    return Timeline.of_days(feed.workdir.ledger, cutoff.day, cutoff, rehearsal=rehearsal).spans(cutoff.day)


def load_versions(feed: Feed, spans: list[Span]) -> dict[str, Quotas | None]:
    names = dict.fromkeys(span.pointer.version for span in spans if span.pointer)
    return {name: feed.artefacts.load_if_valid(Quotas, name) for name in names}


def edges_of(span: Span) -> tuple[int, int]:
    return math.ceil(span.start * 1000), math.ceil(span.end * 1000)


class Serving:
    """A stretch of a day with one version."""

    def __init__(self, feed: Feed, span: Span, quotas: Quotas) -> None:
        assert span.pointer
        self._feed, self._pointer = feed, span.pointer
        self.span, self.quotas, self.edges = span, quotas, edges_of(span)
        self.folding = Policy(feed.settings.tokens, quotas.modalities or feed.settings.modalities, feed.settings.quota)
        self.contexts = {
            arm.name: [Context.of_pointer(stored, quotas.slots) for stored in arm.context or ()] for arm in quotas.arms
        }

    def members(self, user_ids: np.ndarray) -> Iterator[Members]:
        rows = self._stored_rows(user_ids)
        arm_numbers = self._arm_numbers(user_ids, rows)
        for number, arm in enumerate(self._pointer.arms):
            if (among := arm_numbers == number).any():
                own = rows.filter(among)
                is_fallback = own["arm"].is_null().to_numpy(zero_copy_only=False)
                shares = np.tile(arm.fallback, (len(own), 1))
                if arm.fallback:
                    shares[~is_fallback] = to_matrix(own["shares"], len(arm.fallback))
                yield Members(arm, among, shares, is_fallback)

    def pages(
        self, arm: ServedArm, shares: np.ndarray, is_fallback: np.ndarray, rows: ContextClicks | None
    ) -> np.ndarray:
        """Each slot's part of the mean page, in the context of each of the `rows` if there are any."""
        if rows is not None and (contexts := self.contexts[arm.name]):
            shares = vectorised.quantise(rows.in_context(shares, is_fallback, contexts, self.folding.slots))
        return vectorised.mean_counts(shares, arm.rules, arm.rounding) / arm.page_size

    def _stored_rows(self, user_ids: np.ndarray) -> pa.Table:
        """The version's row for each user, with nulls for those whom the version does not know."""
        artefacts = self._feed.artefacts
        wanted = pa.array(user_ids, pa.string())
        found = rows_of_users(artefacts.data, artefacts.verify_and_purge(self.quotas), wanted) or _NO_ROWS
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


def contexts_and_edges(servings: list[Serving]) -> tuple[list[Context], list[int]]:
    """What a log is read by, to be set against those."""
    contexts = [context for serving in servings for own in serving.contexts.values() for context in own]
    return contexts, sorted({edge for serving in servings for edge in serving.edges})
