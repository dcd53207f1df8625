"""What a lookup returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from feedquota_client.logs import warn
from feedquota_client.rounding import WHOLE, fit_supply

Source = Literal["model", "fallback", "control", "unavailable"]
Reason = Literal["unknown_user", "missing_bucket", "bad_value", "redis_unavailable", "not_published"]


@dataclass(slots=True)
class Quota:
    user_id: str
    counts: dict[str, int]  # empty when there is no quota to obey
    shares: dict[str, float]
    source: Source
    reason: Reason | None  # why Redis gave no value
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
        refuse_negative_supply(available)
        # Not an error, since a new version may drop a slot that the service still names.
        if self.counts and (unknown := available.keys() - self.counts.keys()):
            warn("available names %s, but the slots are %s", sorted(map(str, unknown)), list(self.counts))
        counts = list(self.counts.values())
        caps = self._caps or [sum(counts)] * len(counts)
        limits = [int(min(cap, available.get(slot, cap))) for slot, cap in zip(self.counts, caps, strict=True)]
        fitted = fit_supply(counts, [round(self.shares[slot] * WHOLE) for slot in self.counts], limits)
        unfilled = self.unfilled + sum(counts) - sum(fitted)
        return replace(self, counts=dict(zip(self.counts, fitted, strict=True)), unfilled=unfilled, _caps=limits)


def refuse_negative_supply(available: Mapping[str, int]) -> None:
    if min(available.values(), default=0) < 0:
        raise ValueError("available must map slots to counts of 0 or more")
