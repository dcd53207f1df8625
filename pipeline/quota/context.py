"""The multipliers that readers apply for a request's context."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from feedquota_client.context import LARGEST_MULTIPLIER
from feedquota_client.rounding import WHOLE
from pipeline.records import Json

MOST_NAMES = 8
MOST_VALUES = 256  # of one name
LONGEST_VALUE = 64  # bytes
FEWEST_USERS = 20  # of a value that is stored. With fewer it could name one

Table = Literal["users", "fallback"]  # for those who have a quota, and for those who get the fallback
TABLES: tuple[Table, ...] = ("users", "fallback")
Rows = dict[str, dict[str, float]]  # multipliers by value and slot


@dataclass(frozen=True)
class Context:
    """What was learned for one name. A value or a slot that it lacks counts as 1."""

    name: str
    users: Rows
    fallback: Rows
    traffic: dict[str, float]  # each value's share of the clicks of users with a quota

    @classmethod
    def of_pointer(cls, stored: Json, slots: list[str]) -> "Context":
        def rows(table: Table) -> Rows:
            return {
                value: {slot: number / WHOLE for slot, number in zip(slots, row, strict=True)}
                for value, row in stored[table].items()
            }

        return cls(stored["name"], rows("users"), rows("fallback"), {})

    def for_pointer(self, slots: list[str]) -> Json:
        def whole(row: Mapping[str, float]) -> list[int]:
            return [min(max(round(row.get(slot, 1) * WHOLE), 1), LARGEST_MULTIPLIER) for slot in slots]

        tables: Json = {table: {value: whole(row) for value, row in self.rows(table).items()} for table in TABLES}
        return {"name": self.name, **tables}

    def rows(self, table: Table) -> Rows:
        return self.users if table == "users" else self.fallback

    def factors(self, table: Table, values: list[str], slots: list[str]) -> np.ndarray:
        """(values, slots)"""
        rows = self.rows(table)
        return np.array([[rows.get(value, {}).get(slot, 1.0) for slot in slots] for value in values])

    def tilted(self, by_slot: Mapping[str, float]) -> "Context":
        """With every row of the users' table multiplied."""
        users = {
            value: {slot: row.get(slot, 1) * by_slot.get(slot, 1) for slot in {**row, **by_slot}}
            for value, row in self.users.items()
        }
        return replace(self, users=users)


def in_drawn_contexts(shares: np.ndarray, contexts: Iterable[Context], slots: list[str]) -> np.ndarray:
    """(requests, slots) shares, each under values that are drawn as often as the traffic has them."""
    rng = np.random.default_rng(0)
    for context in contexts:
        values, chances = [*context.traffic, ""], np.cumsum(list(context.traffic.values()))
        evenly = (rng.permutation(len(shares)) + 0.5) / len(shares)
        shares = shares * context.factors("users", values, slots)[np.searchsorted(chances, evenly)]
    return shares / shares.sum(axis=1, keepdims=True)
