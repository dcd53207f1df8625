"""Fills a page by beam search, with the quota as a hard constraint."""

import heapq
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from feedquota_client import Quota


@dataclass(frozen=True, slots=True)
class Candidate:
    item_id: str
    slot: str
    score: float


@dataclass(frozen=True)
class Page:
    items: list[Candidate]
    value: float
    unfilled: int  # places that the candidates and the caps leave empty


@dataclass(frozen=True)
class PageValue:
    """Scores discounted by position, less a penalty for each item that follows one of its own slot."""

    run_penalty: float = 0.1

    def __call__(self, items: Sequence[Candidate]) -> float:
        gain = sum(item.score / math.log2(position) for position, item in enumerate(items, 2))
        return gain - self.run_penalty * sum(above.slot == below.slot for above, below in pairwise(items))


_PartialPage = tuple[tuple[Candidate, ...], dict[str, int]]  # a partial page, and the quota that it leaves


def mix(
    candidates: Iterable[Candidate],
    quota: Quota | Mapping[str, int],
    *,
    beam: int = 8,
    value: Callable[[Sequence[Candidate]], float] | None = None,
) -> Page:
    """The best page that a beam finds. `value` judges partial pages as well as whole ones.

    Slots that are short of candidates hand their places on as `Quota.within` does.
    """
    if beam < 1:
        raise ValueError(f"beam must be 1 or more, not {beam}")
    value = value or PageValue()
    quota = _as_quota(quota)
    ranked = _best_first(candidates, quota.counts)
    quota = quota.within({slot: len(items) for slot, items in ranked.items()})
    # PageValue always prefers a slot's items in order of score, so any other choice would only crowd the beam.
    choices = 1 if type(value) is PageValue else beam

    def extensions(drafts: list[_PartialPage]) -> Iterable[_PartialPage]:
        for items, left in drafts:
            used = {item.item_id for item in items}
            for slot in filter(left.get, left):
                for item in islice((item for item in ranked[slot] if item.item_id not in used), choices):
                    yield (*items, item), left | {slot: left[slot] - 1}

    drafts: list[_PartialPage] = [((), quota.counts)]
    for _ in range(sum(quota.counts.values())):
        drafts = heapq.nlargest(beam, extensions(drafts), key=lambda draft: value(draft[0]))
    return Page(list(drafts[0][0]), value(drafts[0][0]), quota.unfilled)


def _as_quota(quota: Quota | Mapping[str, int]) -> Quota:
    counts = quota.counts if isinstance(quota, Quota) else dict(quota)
    if not counts:
        raise ValueError("there is no quota to obey: build this page by your own logic")
    if min(counts.values()) < 0:
        raise ValueError("a quota's counts must be 0 or more")
    if isinstance(quota, Quota):
        return quota
    return Quota.of(counts, {slot: count / max(sum(counts.values()), 1) for slot, count in counts.items()})


def _best_first(candidates: Iterable[Candidate], slots: Iterable[str]) -> dict[str, list[Candidate]]:
    """Each slot's candidates, best first. An item that was retrieved twice keeps its higher score."""
    ranked: dict[str, list[Candidate]] = {slot: [] for slot in slots}
    seen = set()
    for item in sorted(candidates, key=lambda item: (-item.score, item.item_id, item.slot)):
        if not math.isfinite(item.score):
            raise ValueError(f"the score of the item {item.item_id} is {item.score}, not a finite number")
        if item.slot in ranked and item.item_id not in seen:
            ranked[item.slot].append(item)
            seen.add(item.item_id)
    return ranked
