"""Sets what the mixing service showed against what it was served."""

import logging
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.quota.durations import Durations
from pipeline.quota.settings import Modality
from pipeline.quota.similarity import mean_and_error
from pipeline.scorecard.serving import Serving, contexts_and_edges, load_versions, spans_of
from pipeline.sequences.window import accept, take_survey
from pipeline.training.context_clicks import ContextClicks, read_context_clicks, read_for_judging
from pipeline.workdir.scorecards import Shown, ShownSlot

_log = logging.getLogger(__name__)

_FEWEST_USERS = 30
_ERRORS = 3.5  # every slot of every arm is judged each day
_LEAST_GAP, _MOST_GAP = 0.01, 0.05  # that is allowed. Between the two, half of the slot's share is
_LEAST_SLOPE = 0.5
_LEAST_SPREAD = 0.01  # of a slot's served shares, for them to have a slope


class _Impressions(NamedTuple):
    """Rows of one arm, as one slot sees them."""

    user_id: np.ndarray
    impressions: np.ndarray
    is_shown: np.ndarray  # whether they were of this slot
    served: np.ndarray  # its part of their page


def shown_on(feed: Feed, cutoff: Cutoff, *, rehearsal: bool) -> Shown | None:
    """For the day that `cutoff` ends."""
    if not feed.settings.impressions.source:
        return None
    spans = spans_of(feed, cutoff, rehearsal)
    versions = load_versions(feed, spans)
    found = ((span, versions[span.pointer.version]) for span in spans if span.pointer)
    return shown_against_served(feed, cutoff, [Serving(feed, span, quotas) for span, quotas in found if quotas])


def shown_against_served(feed: Feed, cutoff: Cutoff, servings: list[Serving]) -> Shown | None:
    """None without [impressions]. A fault of that log costs only these figures."""
    if not feed.settings.impressions.source:
        return None
    if not servings:
        return Shown(reason=f"The workdir has no version that was live on {cutoff.day}.")
    contexts, edges = contexts_and_edges(servings)
    nothing = Shown(reason=f"Nothing was shown under a quota on {cutoff.day}.")
    try:
        survey = take_survey(feed, cutoff, log=feed.settings.impressions, days=1)
        if not (survey.clicks or survey.rejects):
            return nothing
        accept(feed, survey)
        read = partial(read_context_clicks, feed, survey, [cutoff.day], Durations(), edges=edges)
        rows = read_for_judging(read, contexts, feed.settings)
    except InputError as error:
        _log.warning("Warning: %s", error)  # which may name a user, and so is not stored
        return Shown(reason="The impression log cannot be read. `feedquota doctor` says why.")
    found = defaultdict[str, dict[str, list[_Impressions]]](lambda: defaultdict(list))
    for serving in servings:
        _add(found, serving, rows.where(rows.period == edges.index(serving.edges[0])))
    # Without its context, a page is known only roughly: some surfaces show much and get few clicks.
    most_gap = _MOST_GAP if {context.name for context in contexts} <= rows.values.keys() else 1
    arms = {
        arm: {
            slot: judge(*map(np.concatenate, zip(*own, strict=True)), most_gap=most_gap) for slot, own in slots.items()
        }
        for arm, slots in found.items()
    }
    return Shown(arms=arms) if arms else nothing


def judge(
    user_id: np.ndarray, count: np.ndarray, is_shown: np.ndarray, served: np.ndarray, *, most_gap: float = _MOST_GAP
) -> ShownSlot:
    """A slot can be wrong in all, or right in all and yet the same for everybody, which its slope tells."""
    user = pd.factorize(user_id)[0]
    share = float(np.average(served, weights=count))
    gap, error = mean_and_error(is_shown - served, user, count)
    is_off = abs(gap) > max(np.clip(share / 2, _LEAST_GAP, most_gap), _ERRORS * error)
    lean, slope = served - share, None
    if (spread := np.average(lean**2, weights=count)) > _LEAST_SPREAD**2:
        shortfall, error = mean_and_error(lean * (served + gap - is_shown) / spread, user, count)
        slope = 1 - shortfall
        is_off |= shortfall > max(1 - _LEAST_SLOPE, _ERRORS * error)
    ignored = bool(is_off) if user.max() + 1 >= _FEWEST_USERS else None
    return ShownSlot(served=share, shown=share + gap, slope=slope, ignored=ignored)


def _add(found: dict[str, dict[str, list[_Impressions]]], serving: Serving, rows: ContextClicks) -> None:
    # A token's weight is for its clicks. Whatever is shown takes one place.
    places = {token: Modality(slot=modality.slot) for token, modality in serving.folding.modalities.items()}
    rows = rows.folded(replace(serving.folding, modalities=places))
    for arm, among, shares, is_fallback in serving.members(rows.user_id):
        if arm.fallback:
            own = rows.where(among)
            pages = serving.pages(arm, shares, is_fallback, own)
            for number, slot in enumerate(serving.folding.slots):
                found[arm.name][slot].append(
                    _Impressions(own.user_id, own.clicks, own.kind == number, pages[:, number])
                )
