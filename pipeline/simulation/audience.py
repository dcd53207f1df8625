"""Simulated users who respond to their quotas.

They click only on what is shown, tire of a modality within a page and over days, and come back more often after a good
visit. Each has one modality that their feed has never shown them. For some, it is a hidden favourite.
"""

import numpy as np

from pipeline.models.days import DAY_MS
from pipeline.models.histories import Histories, joined_ranges, offsets_of
from pipeline.quota.settings import DEFAULT_MODALITIES, slots_of

SLOTS = slots_of(DEFAULT_MODALITIES)
_WITHIN_PAGE = 0.8  # each further item of a modality on a page has this much of the last one's appeal
_ACROSS_DAYS = 0.3  # the appeal lost by a modality that has been filling whole pages
_SECONDS_PER_CLICK = 40


class Audience:
    def __init__(self, users: int, hidden_share: float, seed: int) -> None:
        self._seed = seed
        rng = np.random.default_rng(seed)
        self._appeal = rng.beta(3, 7, (users, len(SLOTS)))
        unseen = rng.integers(len(SLOTS), size=users)
        is_hidden = rng.random(users) < hidden_share
        self._appeal[np.arange(users), unseen] = np.where(is_hidden, self._appeal.max(axis=1), 0.03)
        self.first_shares = (1 - np.eye(len(SLOTS))[unseen]) / (len(SLOTS) - 1)
        self._habit = rng.normal(0.5, 0.8, users)  # log odds of a visit
        self._further_pages = rng.lognormal(0.3, 0.4, users)
        self._exposure = self.first_shares.copy()
        self._contentment = np.zeros(users)

    def visit(self, counts: np.ndarray, midnight: int) -> tuple[Histories, np.ndarray]:
        """A day under (users, slots) counts: its clicks, with slots as the tokens, and who came."""
        users = len(counts)
        rng = np.random.default_rng([self._seed, midnight])  # the same luck for the same day, whatever the policy
        came = rng.logistic(size=users) < self._habit + self._contentment
        pages = came * (1 + rng.poisson(self._further_pages))
        arrival = rng.integers(DAY_MS // 4, DAY_MS * 7 // 8, size=users)
        per_page = self._appeal * (1 - _ACROSS_DAYS * self._exposure) * (1 - _WITHIN_PAGE**counts) / (1 - _WITHIN_PAGE)
        clicks = rng.binomial(pages[:, None] * counts, per_page / counts.clip(1))

        page = counts / counts.sum(axis=1, keepdims=True)
        click_rate = clicks.sum(axis=1) / (pages * counts.sum(axis=1)).clip(1)
        self._exposure += 0.3 * came[:, None] * (page - self._exposure)
        self._contentment += 0.2 * came * (5 * (click_rate - 0.2) - self._contentment)

        totals = clicks.sum(axis=1)
        slot = np.repeat(np.tile(np.arange(len(SLOTS)), users), clicks.ravel())
        time = midnight + np.repeat(arrival, totals) + 1000 * _SECONDS_PER_CLICK * joined_ranges(0, totals)
        return Histories(offsets_of(totals), slot, time, np.full(len(slot), _SECONDS_PER_CLICK, np.float32)), came
