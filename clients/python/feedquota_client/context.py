"""A lookup's context, and how an arm's multipliers for it move the shares, as docs/key-format.md specifies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import mul
from typing import Any

from feedquota_client.rounding import WHOLE

LARGEST_MULTIPLIER = 1_000_000
LARGEST_FACTOR = 100_000_000  # so that other readers' products fit into 64 bits

Row = Sequence[int]  # a multiplier for each slot, in ten-thousandths
Tables = Mapping[str, Mapping[str, Row]]  # by name, in the pointer's order, and then by value


@dataclass(frozen=True)
class Multipliers:
    """One arm's."""

    users: Tables
    fallback: Tables

    @classmethod
    def parse(cls, stored: Any, slots: int) -> "Multipliers":
        """From an arm's `context`. Raises ValueError if any of it is damaged."""
        if stored is None:
            return NO_MULTIPLIERS
        if not (isinstance(stored, list) and all(isinstance(entry, dict) for entry in stored)):
            raise ValueError("it is not a list of objects")
        names = [entry.get("name") for entry in stored]
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise ValueError("a name is missing or repeated")
        users = {entry["name"]: _parse_table(entry.get("users"), slots) for entry in stored}
        fallback = {entry["name"]: _parse_table(entry.get("fallback"), slots) for entry in stored}
        return cls(users, fallback)


NO_MULTIPLIERS = Multipliers({}, {})


@dataclass(slots=True)
class Context:
    """One call's context. It counts the quotas that it has met, for the reader's stats."""

    values: Mapping[str, str]  # by name
    applied: int = 0
    unknown: int = 0

    def factors(self, tables: Tables) -> Row | None:
        """Each slot's factor for one quota: the product of its multipliers. None if none applies."""
        values, factors, found = self.values, None, 0
        for name, table in tables.items():
            if name in values and (row := table.get(values[name])):
                factors = row if factors is None else _combine(factors, row)
                found += 1
        self.applied += found > 0
        self.unknown += found < len(values)
        return factors

    def reset_counts(self) -> None:
        self.applied = self.unknown = 0


def _combine(factors: Row, row: Row) -> Row:
    """It rounds down, so the order of the rows matters."""
    combined = []
    for slot, multiplier in enumerate(row):
        factor = factors[slot] * multiplier // WHOLE or 1
        combined.append(factor if factor < LARGEST_FACTOR else LARGEST_FACTOR)
    return combined


def multiply(shares: Sequence[int], factors: Sequence[int]) -> list[int]:
    """Shares in proportion to share x factor, which again sum to exactly WHOLE."""
    weights = list(map(mul, shares, factors))
    total = sum(weights)
    multiplied, so_far, last_edge = [], 0, 0
    for weight in weights:
        so_far += weight
        edge = so_far * WHOLE // total
        multiplied.append(edge - last_edge)
        last_edge = edge
    return multiplied


def _parse_table(stored: Any, slots: int) -> dict[str, Row]:
    """Checks all rows at once, since a lookup waits while a new pointer is parsed."""
    if not (isinstance(stored, dict) and all(type(row) is list and len(row) == slots for row in stored.values())):
        raise ValueError(f"a table is missing, or has a row that is not {slots} long")
    numbers = list(chain.from_iterable(stored.values()))
    if numbers and not (set(map(type, numbers)) == {int} and min(numbers) >= 1 and max(numbers) <= LARGEST_MULTIPLIER):
        raise ValueError(f"a multiplier is not a whole number from 1 to {LARGEST_MULTIPLIER:,}")
    return stored
