"""Builds a page from each logged list under each quota, and sees what the pages would have caught."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from feedquota_client import Quota
from feedquota_client.arms import Arm
from feedquota_client.rounding import WHOLE
from pipeline.evaluation.metrics import compare, served_distance
from pipeline.lab.impressions.log import ImpressionLog, day_start
from pipeline.mixing import Candidate, PageValue, mix
from pipeline.models.days import local_days
from pipeline.models.histories import Histories, Predictor, offsets_of
from pipeline.models.presets import SEQUENCE_LENGTH
from pipeline.quota.policy import Policy
from pipeline.quota.targets import meet_targets
from pipeline.quota.traffic import Traffic
from pipeline.records import Json
from pipeline.section import merged

NO_QUOTA = "none"

_BY_SCORE_ALONE = PageValue(run_penalty=0)  # so that pages differ by their quota and nothing else


@dataclass(frozen=True)
class Replay:
    log: ImpressionLog
    token: np.ndarray  # (items,) numbered by the policy's tokens, or -1
    policy: Policy
    page_size: int
    lookback_days: int

    @cached_property
    def slot(self) -> np.ndarray:
        """(items,) or -1 for an item that no quota can place, which is left out of every page."""
        names = [self.policy.modalities[token].slot for token in self.policy.tokens]
        return np.array([self.policy.slots.index(name) if name else -1 for name in (*names, "")])[self.token]

    def with_a_choice(self, lists: np.ndarray) -> np.ndarray:
        """The lists that are longer than the page."""
        placeable = np.diff(offsets_of(self.slot[self.log.item] >= 0)[self.log.offsets])
        return lists[placeable[lists] > self.page_size]

    @cached_property
    def clicks(self) -> Histories:
        """The log's clicks, with modalities as the tokens, or -1."""
        return replace(self.log.clicks, token=self.token[self.log.clicks.token])

    def shares(self, lists: np.ndarray, predictor: Predictor, tokens: list[str]) -> np.ndarray:
        """(lists, slots) from what the round of the night before would have had."""
        log = self.log
        days = local_days(log.start[lists], log.zone)
        first, end = (log.clicks_before(lists, day_start(day, log.zone)) for day in (days - self.lookback_days, days))
        window = self.clicks.spans(first, end)
        histories = window.where(window.token >= 0).latest(SEQUENCE_LENGTH)
        probabilities = predictor.predict(histories.renumbered(self.policy.tokens, tokens))
        shares = replace(self.policy, tokens=tokens).fold(probabilities)
        known = histories.lengths > 0
        if known.any():
            shares[~known] = shares[known].mean(axis=0)  # the reader's fallback
        return shares

    def results(self, lists: np.ndarray, scores: np.ndarray, shares: Mapping[str, np.ndarray]) -> Json:
        """Compare the pages of each quota. `scores` are a ranker's for the rows, and `shares` a quota's by list."""
        slots = self.policy.slots
        rows = self.log.rows_of(lists)
        slot, clicked = self.slot[self.log.item[rows]], self.log.clicked[rows]
        rows_by_list = np.split(np.arange(len(rows)), self.log.sizes[lists].cumsum()[:-1])
        offered = [own[slot[own] >= 0] for own in rows_by_list]
        # Ids that sort as the rows do, so that ties fall the same way with a quota as without.
        candidates = [[Candidate(f"{row:012}", slots[slot[row]], scores[row]) for row in own] for own in offered]
        pages = {NO_QUOTA: [own[np.argsort(-scores[own], kind="stable")[: self.page_size]] for own in offered]}
        for name, own_shares in shares.items():
            requests = zip(candidates, self._quotas(lists, own_shares), strict=True)
            mixed = (mix(items, quota, value=_BY_SCORE_ALONE) for items, quota in requests)
            pages[name] = [np.array([int(item.item_id) for item in page.items], int) for page in mixed]

        def by_slot(groups: list[np.ndarray]) -> np.ndarray:
            return np.array([np.bincount(slot[own], minlength=len(slots)) for own in groups])

        wanted = by_slot([own[clicked[own]] for own in offered])
        has_click = wanted.any(axis=1)
        clicked_mix = wanted[has_click] / wanted[has_click].sum(axis=1, keepdims=True)
        discount = 1 / np.log2(np.arange(self.page_size) + 2)
        best_gain = discount.cumsum()[wanted.sum(axis=1).clip(1, self.page_size) - 1]
        every_page, with_clicks, exposure = {}, {}, {}
        for name, own in pages.items():
            counts = by_slot(own)
            gain = np.array([clicked[page] @ discount[: len(page)] for page in own])
            every_page[name] = pd.DataFrame({"clicks": [clicked[page].sum() for page in own]}, dtype=float)
            exposure[name] = pd.DataFrame(counts / self.page_size, columns=slots)
            distance = served_distance(counts[has_click] + 1e-12, clicked_mix)
            with_clicks[name] = pd.DataFrame({"ndcg": (gain / best_gain)[has_click], "calibration": distance})
        user = self.log.user[lists]
        policies = merged(compare(every_page, user, NO_QUOTA), compare(with_clicks, user[has_click], NO_QUOTA))
        for name, exposed in compare(exposure, user, NO_QUOTA).items():
            changed = sum(set(page) != set(free) for page, free in zip(pages[name], pages[NO_QUOTA], strict=True))
            short = sum(len(page) < self.page_size for page in pages[name])
            policies[name] |= {"exposure": exposed, "pages_changed": changed, "pages_short": short}
        return {"page_size": self.page_size, "pages": len(lists), "slots": slots, "policies": policies}

    def _quotas(self, lists: np.ndarray, shares: np.ndarray) -> list[Quota]:
        """The quotas that the reader would give, with each list as a request."""
        policy = meet_targets(self.policy, shares, Traffic(np.ones(len(shares))))
        arm = Arm(None, (), policy.rules, sampled=policy.settings.rounding == "sampled", fallback=())
        _, caps = policy.rules.bounds(self.page_size)
        quotas = []
        for own, number in zip(policy.published(shares).tolist(), lists, strict=True):
            user_id = self.log.profiles.index[self.log.user[number]]
            counts = arm.round(own, self.page_size, arm.draw(user_id, str(self.log.start[number])))
            by_name = {slot: share / WHOLE for slot, share in zip(policy.slots, own, strict=True)}
            quotas.append(Quota.of(dict(zip(policy.slots, counts, strict=True)), by_name, caps))
        return quotas
