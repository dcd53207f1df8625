"""What a lookup returns, and how it follows from the pointer and a user's value."""

import json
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


@dataclass(frozen=True)
class _Arm:
    name: str | None
    points: Sequence[tuple[int, int]]
    rules: Rules
    rounding: str
    fallback: list[int]

    @classmethod
    def parse(cls, arm: dict[str, Any]) -> "_Arm":
        rules = Rules(arm["page_size"], arm["floors"], arm["caps"])
        return cls(arm["name"], arm["points"], rules, arm["rounding"], arm["fallback"])


@dataclass(frozen=True)
class Version:
    """The pointer as a reader has it."""

    slots: list[str]
    arms: list[_Arm]
    id: str | None = None
    day: str | None = None
    stale_at: int = 0
    experiment: str | None = None
    prefix: bytes = b""
    buckets: int = 1

    @classmethod
    def parse(cls, stored: bytes, names: keys.Keys) -> "Version":
        """Raises ValueError, KeyError or TypeError for what this reader does not understand."""
        pointer = json.loads(stored)
        if pointer["format"] != keys.FORMAT:
            raise ValueError(f"its format is {pointer['format']}; upgrade this reader")
        return cls(
            slots=pointer["slots"],
            arms=[_Arm.parse(arm) for arm in pointer["arms"]],
            id=pointer["version"],
            day=pointer["day"],
            stale_at=pointer["stale_at"],
            experiment=pointer["experiment"],
            prefix=names.bucket_prefix(pointer["copy"]),
            buckets=pointer["buckets"],
        )

    @classmethod
    def of_default(cls, shares: Mapping[str, float]) -> "Version":
        """The caller's shares as a version with no users and no rules."""
        weights = list(shares.values())
        if not (0 < sum(weights) < math.inf and min(weights) >= 0):
            raise ValueError("default must map slots to shares that are 0 or more, and not all 0")
        rules = Rules(10, [0] * len(weights), [10] * len(weights))
        return cls(list(shares), [_Arm(None, (), rules, "closest", quantise(weights))])

    def quota(self, user_id: str, value: bytes | None, reason: str, count: int | None, request_id: str | None) -> Quota:
        """From the user's stored value or, without one, their arm's fallback for `reason`."""
        number, counts, shares = keys.decode_value(value) if value else self._fallback(user_id)
        arm = self.arms[number]
        rules = arm.rules
        about = None if value else reason, time.time() > self.stale_at, self.day, self.id, arm.name
        if not shares:
            return Quota(user_id, {}, {}, "control", *about)
        count = rules.page_size if count is None else count
        floors, caps = (rules.floors, rules.caps) if count == rules.page_size else rules.bounds(count)
        if request_id is not None and arm.rounding == "sampled":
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
            owners = (n for n, arm in enumerate(self.arms) for start, end in arm.points if start <= point < end)
            number = next(owners)
        return number, [], self.arms[number].fallback
