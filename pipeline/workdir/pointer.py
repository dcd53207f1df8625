"""The records that say what is served. Redis has the current ones, and the ledger keeps them too."""

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from typing import Any

from pydantic import ConfigDict, Field, model_validator

from feedquota_client import keys
from feedquota_client.rounding import WHOLE, Rules, quantise
from pipeline.digest import digest
from pipeline.records import Json, Record, ZuluInstant
from pipeline.split import Ranges


class ServedArm(Record):
    """An arm as readers need it. Further keys are kept: an adjuster leaves a note under its policy's name."""

    model_config = ConfigDict(extra="allow")

    name: str
    bundle: str | None
    points: Ranges
    users: int
    page_size: int
    floors: list[int]
    caps: list[int]
    rounding: str
    salt: int | None = None  # of the daily draw, under sampled rounding; releases 0.1 and 0.2 have none
    fallback: list[int]  # the mean shares, or none in an arm without a quota
    served: list[int] = []  # the mean counts over the page size, in ten-thousandths; release 0.1 has none
    probes: date | None = Field(None, exclude_if=lambda day: day is None)  # the day whose probes it has
    # The multipliers of each context. They have no type here, so that damaged ones cannot stop a rollback.
    context: Any = Field(None, exclude_if=lambda context: not context)

    @property
    def rules(self) -> Rules:
        return Rules(self.page_size, self.floors, self.caps)

    def note_of(self, policy: str) -> Json | None:
        return (self.model_extra or {}).get(policy)


class Pointer(Record):
    """Says which copy of which version readers use, as docs/key-format.md specifies."""

    model_config = ConfigDict(extra="allow")  # a restored pointer keeps the keys that we do not know

    format: int = keys.FORMAT
    version: str
    day: date
    cutoff: ZuluInstant
    stale_at: int
    ticket: int = 0
    users: int
    buckets: int
    slots: list[str]
    experiment: str | None
    arms: list[ServedArm]
    erased_through: int = 0  # the stamp of the erasures that the copy obeys
    anchor: str | None = None  # the version from which the checks measure a day's drift, if it is not this one
    # The swap fills these in.
    copy_name: str = Field("", alias="copy")
    follows: str | None = None  # the version that a rollback goes to
    live_since: int = 0  # epoch microseconds, by Redis's clock

    @property
    def order(self) -> tuple[datetime, int]:
        """Its place among rounds. One may replace the live round only if this is no earlier."""
        return self.cutoff, self.ticket

    @property
    def went_live(self) -> datetime | None:
        return datetime.fromtimestamp(self.live_since / 1e6, UTC) if self.live_since else None


class Hold(Record):
    """Keeps every round from going live, from a rollback until `resume`."""

    id: str = Field(pattern=r"^\w+$")  # `resume` records it, so that a restored Redis cannot revive it
    by: str
    reason: str
    since: ZuluInstant
    version: str | None = None  # that was rolled back to

    def redacted(self, redact: Callable[[str], str]) -> "Hold":
        return self.changed(by=redact(self.by), reason=redact(self.reason))

    @model_validator(mode="before")
    @classmethod
    def _with_an_id(cls, stored: Any) -> Any:
        """Give an id to a hold of release 0.1, the same one from Redis as from the ledger."""
        return {"id": digest(stored)} | stored if isinstance(stored, dict) else stored


def bundle_of(arms: Sequence[ServedArm]) -> str | None:
    """The control's bundle or, if it has no quota, that of the first arm that has."""
    return next((arm.bundle for arm in arms if arm.bundle), None)


def mean_shares(slots: Sequence[str], arms: Sequence[ServedArm]) -> dict[str, float]:
    """Each slot's mean share, before rounding, floors and caps."""
    return _mean_over_users(slots, [(arm.users, arm.fallback) for arm in arms])


def served_shares(slots: Sequence[str], arms: Sequence[ServedArm]) -> dict[str, float]:
    """The part of a page that each slot gets, after rounding, floors and caps."""
    return _mean_over_users(slots, [(arm.users, arm.served) for arm in arms])


def _mean_over_users(slots: Sequence[str], arms: list[tuple[int, list[int]]]) -> dict[str, float]:
    """The mean for each slot, over the users of the arms that have a quota."""
    weighted = [[share * users for share in shares] for users, shares in arms if shares and users]
    if not weighted:
        return {}
    means = quantise([sum(slot) for slot in zip(*weighted, strict=True)])
    return {slot: mean / WHOLE for slot, mean in zip(slots, means, strict=True)}
