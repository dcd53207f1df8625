"""What a lookup returns, and how it follows from the pointer and a user's value."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pipeline.quota.rounding import WHOLE, Rules, fit_supply, project, quantise, round_counts, sample_counts
from pipeline.store import keys


@dataclass(slots=True)
class Quota:
    user_id: str
    counts: dict[str, int]  # empty when there is no quota to obey
    shares: dict[str, float]
    source: str  # "model", "fallback", "control" or "unavailable"
    reason: str | None  # why Redis gave no value
    stale: bool
    day: str | None
    version: str | None
    arm: str | None
    unfilled: int = 0  # places that the supply and the caps leave empty
    _caps: Sequence[int] = field(default=(), repr=False, compare=False)

    @classmethod
    def of(cls, counts: dict[str, int], shares: dict[str, float], caps: Sequence[int] = ()) -> "Quota":
        """One that no lookup gave."""
        return cls("", counts, shares, "model", None, False, None, None, None, _caps=caps)

    def within(self, available: Mapping[str, int]) -> "Quota":
        """With no more of a slot than is `available`. The rest goes to the user's next preferences, within caps."""
        if min(available.values(), default=0) < 0:
            raise ValueError("available must map slots to counts of 0 or more")
        counts = list(self.counts.values())
        caps = self._caps or [sum(counts)] * len(counts)
        limits = [min(cap, available.get(slot, cap)) for slot, cap in zip(self.counts, caps, strict=True)]
        fitted = fit_supply(counts, [round(self.shares[slot] * WHOLE) for slot in self.counts], limits)
        unfilled = self.unfilled + sum(counts) - sum(fitted)
        return replace(self, counts=dict(zip(self.counts, fitted, strict=True)), unfilled=unfilled, _caps=limits)


class Version:
    """A pointer, parsed once."""

    def __init__(self, pointer: dict[str, Any], names: keys.Keys) -> None:
        self.id, self.day, self.stale_at = pointer["version"], pointer["day"], pointer["stale_at"]
        self.slots, self.arms, self.buckets = pointer["slots"], pointer["arms"], pointer["buckets"]
        self.rules = [Rules(arm["page_size"], arm["floors"], arm["caps"]) for arm in self.arms]
        self.prefix, self.experiment = names.bucket_prefix(pointer["copy"]), pointer["experiment"]

    @classmethod
    def of_default(cls, shares: Mapping[str, float], names: keys.Keys) -> "Version":
        """The caller's shares as a version with no users and no rules."""
        weights = list(shares.values())
        if not (0 < sum(weights) < math.inf and min(weights) >= 0):
            raise ValueError("default must map slots to shares that are 0 or more, and not all 0")
        arm = {"name": None, "page_size": 10, "floors": [0] * len(weights), "caps": [10] * len(weights)}
        arms = [arm | {"rounding": "closest", "fallback": quantise(weights)}]
        pointer = dict.fromkeys(("version", "day", "copy", "experiment")) | {"stale_at": 0, "buckets": 1}
        return cls(pointer | {"slots": list(shares), "arms": arms}, names)

    def quota(self, user_id: str, value: bytes | None, reason: str, count: int | None, request_id: str | None) -> Quota:
        """From the user's stored value or, without one, their arm's fallback for `reason`."""
        number, counts, shares = keys.decode_value(value) if value else self._fallback(user_id)
        arm, rules = self.arms[number], self.rules[number]
        about = None if value else reason, time.time() > self.stale_at, self.day, self.id, arm["name"]
        if not shares:
            return Quota(user_id, {}, {}, "control", *about)
        count = rules.page_size if count is None else count
        floors, caps = (rules.floors, rules.caps) if count == rules.page_size else rules.bounds(count)
        if request_id is not None and arm["rounding"] == "sampled":
            counts = sample_counts(project(shares, count, floors, caps), keys.point_of(user_id, request_id))
        elif not counts or count != rules.page_size:
            counts = round_counts(shares, count, floors, caps)
        return Quota(
            user_id,
            dict(zip(self.slots, counts, strict=True)),
            {slot: share / WHOLE for slot, share in zip(self.slots, shares, strict=True)},
            "model" if value else "fallback",
            *about,
            _caps=caps,
        )

    def _fallback(self, user_id: str) -> tuple[int, list[int], list[int]]:
        """A new user, or any user while Redis is away, stays in the arm that the publisher would give them."""
        number = 0
        if self.experiment:
            point = keys.point_of(self.experiment, user_id)
            owners = (n for n, arm in enumerate(self.arms) for start, end in arm["points"] if start <= point < end)
            number = next(owners)
        return number, [], self.arms[number]["fallback"]
