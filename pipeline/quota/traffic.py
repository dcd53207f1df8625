"""Each slot's share of the traffic, measured so that a few bots cannot set it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_ORDINARY = 0.9  # of the users: all but the busiest, among whom any bots are
_MOST_WITH_TIES = 0.2  # of the users. If more tie for a place among the busiest, they are ordinary
_FEWEST_USERS = 10  # that have a busiest tenth
_SWAY = 0.05  # the part of a slot's share by which the busiest, all together, may move it
_BY_CHANCE = 3  # standard errors, by which a small feed's few busiest users may move it too
_LEAST_SWAY = 0.002  # of a page, or the noise in a tiny slot would silence them


@dataclass(frozen=True)
class Traffic:
    """Weighs users by their activity, but caps the busiest tenth's weight by how far it would move the result.

    A fixed cap would not do. Even at an ordinary user's weight, 5% of the users can hold 5 points of a target.
    """

    activity: np.ndarray  # of all the users that a row stands for
    users: np.ndarray | float = 1  # how many those are, in a sample

    @cached_property
    def _is_busiest(self) -> np.ndarray:
        own = (self.activity / self.users).round(6)
        users = np.broadcast_to(self.users, own.shape)
        threshold = np.quantile(own, _ORDINARY, weights=users, method="inverted_cdf")
        is_busiest = own >= threshold
        if np.average(is_busiest, weights=users) > _MOST_WITH_TIES:
            is_busiest = own > threshold
        return is_busiest & (users.sum() >= _FEWEST_USERS)

    def shares(self, pages: np.ndarray) -> np.ndarray:
        """Each slot's share of the traffic, from (users, slots) mean pages."""
        ordinary = np.average(pages, axis=0, weights=self.activity * ~self._is_busiest)
        sway = np.average(pages, axis=0, weights=self.activity) - ordinary
        allowed = np.maximum(_SWAY * ordinary, _LEAST_SWAY)
        if (np.abs(sway) > allowed).any():
            spread = np.sqrt(np.average(np.square(pages - ordinary), axis=0, weights=self.activity * ~self._is_busiest))
            allowed = np.maximum(allowed, _BY_CHANCE * spread * self._error_for_unit_spread)
        return ordinary + sway / max(np.abs(sway / allowed).max(), 1)

    @cached_property
    def _error_for_unit_spread(self) -> float:
        """The sway's standard error for ordinary tastes. The busiest count as their least, so bots cannot raise it."""
        own = self.activity / self.users
        users = np.broadcast_to(self.users, own.shape)
        least = own[self._is_busiest].min()
        return least * np.sqrt(users[self._is_busiest].sum()) / (np.minimum(own, least) * users).sum()
