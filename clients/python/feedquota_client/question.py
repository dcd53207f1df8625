"""A caller's arguments, checked and made plain."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import SupportsInt

from feedquota_client.quota import refuse_negative_supply
from feedquota_client.rounding import LARGEST_COUNT

Id = str | bytes | int


@dataclass(slots=True)
class Question:
    users: list[str]
    count: int | None
    request_id: str | None
    available: Mapping[str, int] | None


def ask(
    user_ids: Iterable[Id], count: SupportsInt | None, request_id: Id | None, available: Mapping[str, int] | None
) -> Question:
    if isinstance(user_ids, (str, bytes)):
        raise TypeError("get_many takes a list of user ids. For one user, call get")
    # As a Python int, since numpy's narrow ones would overflow in the rounding.
    places = None if count is None else int(count)
    if places is not None and not (places == count and 0 <= places <= LARGEST_COUNT):
        raise ValueError(f"count must be a whole number from 0 to {LARGEST_COUNT:,}, not {count!r}")
    if available:
        refuse_negative_supply(available)
    return Question(list(map(_text, user_ids)), places, None if request_id is None else _text(request_id), available)


def _text(value: Id) -> str:
    return value.decode(errors="surrogateescape") if isinstance(value, (bytes, bytearray)) else str(value)
