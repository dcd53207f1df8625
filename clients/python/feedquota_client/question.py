"""A caller's arguments, checked and made plain."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from typing import Any, SupportsInt

from feedquota_client.context import Context
from feedquota_client.quota import refuse_negative_supply
from feedquota_client.rounding import LARGEST_COUNT

Id = str | bytes | int


@dataclass(slots=True)
class Question:
    users: list[str]
    count: int | None
    request_id: str | None
    available: Mapping[str, int] | None
    context: Context | None


def ask(
    user_ids: Iterable[Id],
    count: SupportsInt | None,
    request_id: Id | None,
    available: Mapping[str, int] | None,
    context: Mapping[str, object] | None,
) -> Question:
    if isinstance(user_ids, (str, bytes)):
        raise TypeError("get_many takes a list of user ids. For one user, call get")
    # As a Python int, since numpy's narrow ones would overflow in the rounding.
    places = None if count is None else int(count)
    if places is not None and not (places == count and 0 <= places <= LARGEST_COUNT):
        raise ValueError(f"count must be a whole number from 0 to {LARGEST_COUNT:,}, not {count!r}")
    if available:
        refuse_negative_supply(available)
    request = None if request_id is None else _text(request_id)
    return Question(list(map(_text, user_ids)), places, request, available, _context(context) if context else None)


def _context(given: Mapping[str, object]) -> Context:
    values = {}
    for name, value in given.items():
        if value is not None:
            values[name] = value if type(value) is str else _spelling(value)
    return Context(values)


def _spelling(value: Any) -> str:
    """A context's value as the pipeline writes it."""
    if isinstance(value, Enum):
        value = value.value
    if getattr(value, "shape", None) == ():  # one of numpy's scalars
        value = value.item()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return str(Decimal(int(value)))  # str() alone raises for a very long one
    return _text(value)


def _text(value: Id) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, (bytes, bytearray)) else str(value)
