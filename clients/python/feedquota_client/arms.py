"""One arm of a version: its rules, and the rounding under them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import le
from typing import Any

from feedquota_client import keys
from feedquota_client.context import NO_MULTIPLIERS, Multipliers
from feedquota_client.logs import warn
from feedquota_client.rounding import LARGEST_COUNT, WHOLE, Rules, project, round_counts, sample_counts


@dataclass(frozen=True)
class Arm:
    name: str | None
    points: Sequence[range]
    rules: Rules
    sampled: bool
    fallback: Sequence[int]  # empty in an arm without a quota
    salt: int | None = None  # of the daily draw
    multipliers: Multipliers = NO_MULTIPLIERS

    @classmethod
    def parse(cls, stored: dict[str, Any], slots: int) -> "Arm":
        """Raises ValueError, KeyError or TypeError for an arm that could not fill a page."""
        name, page_size, rounding = stored["name"], stored["page_size"], stored["rounding"]
        if not (isinstance(name, str) and isinstance(rounding, str)):
            raise ValueError("an arm's name or rounding is not text")
        if type(page_size) is not int or not 1 <= page_size <= LARGEST_COUNT:
            raise ValueError("an arm's page_size is out of range")

        floors = _whole_numbers(stored["floors"], slots)
        caps = [min(cap, page_size) for cap in _whole_numbers(stored["caps"], slots)]
        if not (all(map(le, floors, caps)) and sum(floors) <= page_size <= sum(caps)):
            raise ValueError("no page can obey an arm's floors and caps")

        fallback = stored["fallback"]
        if fallback != [] and sum(_whole_numbers(fallback, slots)) != WHOLE:
            raise ValueError(f"an arm's fallback does not sum to {WHOLE}")
        if not isinstance(stored["points"], list):
            raise ValueError("an arm's points are not a list")
        points = [range(*_whole_numbers(ends, 2)) for ends in stored["points"]]
        salt = stored.get("salt")
        if salt is not None and not (type(salt) is int and 0 <= salt < keys.POINTS):
            raise ValueError("an arm's salt is out of range")
        try:
            multipliers = Multipliers.parse(stored.get("context"), slots)
        except ValueError as error:
            warn("Ignoring the context of the arm %r: %s", name, error)
            multipliers = NO_MULTIPLIERS
        return cls(name, points, Rules(page_size, floors, caps), rounding == "sampled", fallback, salt, multipliers)

    def allows(self, counts: Sequence[int]) -> bool:
        """Whether the publisher could have stored these for one of the arm's users."""
        if len(counts) != len(self.fallback):
            return False
        if not counts:
            return True
        rules = self.rules
        within_bounds = all(map(le, rules.floors, counts)) and all(map(le, counts, rules.caps))
        return within_bounds and sum(counts) == rules.page_size

    def draw(self, user_id: str, request_id: str | None) -> int | None:
        """The request's own, or else the day's. None where the page is to be the closest."""
        if not self.sampled:
            return None
        if request_id is not None:
            return keys.point_of(user_id, request_id)
        return None if self.salt is None else keys.daily_draw(user_id, self.salt)

    def round(self, shares: Sequence[int], count: int, draw: int | None) -> list[int]:
        """Sampled with a draw, and otherwise closest."""
        if draw is None:
            return round_counts(shares, count, *self.rules.bounds(count))
        least, most = self._usual_mean_bounds if count == self.rules.page_size else self.rules.mean_bounds(count)
        return sample_counts(project(shares, count, least, most), draw)

    @cached_property
    def _usual_mean_bounds(self) -> tuple[list[int], list[int]]:
        return self.rules.mean_bounds(self.rules.page_size)


def _whole_numbers(stored: Any, length: int) -> list[int]:
    if not (isinstance(stored, list) and len(stored) == length):
        raise ValueError(f"an arm has a list that is not {length} long")
    if not all(type(number) is int and 0 <= number <= WHOLE for number in stored):
        raise ValueError("an arm has a number that is out of range")
    return stored
