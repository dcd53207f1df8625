"""The two records that say what is served. Redis has the current ones, and the ledger keeps them too."""

from collections.abc import Sequence
from datetime import UTC, date, datetime

from pydantic import ConfigDict, Field

from feedquota_client import keys
from feedquota_client.rounding import Rules, quantise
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
    fallback: list[int]  # the mean shares, or none in an arm without a quota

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
    # The swap fills these in.
    copy_name: str = Field("", alias="copy")
    follows: str | None = None  # the version that a rollback goes to
    live_since: int = 0  # epoch microseconds

    @property
    def order(self) -> tuple[datetime, int]:
        """A round may replace the live one only if this is no earlier."""
        return self.cutoff, self.ticket

    @property
    def went_live(self) -> datetime | None:
        return datetime.fromtimestamp(self.live_since / 1e6, UTC) if self.live_since else None


class Hold(Record):
    """Keeps every round from going live, from a rollback until `resume`."""

    by: str
    reason: str
    since: ZuluInstant
    version: str | None = None  # that was rolled back to


def mean_shares(slots: Sequence[str], arms: Sequence[ServedArm]) -> dict[str, int]:
    """In ten-thousandths, over the users who have a quota."""
    with_quota = [arm for arm in arms if arm.fallback and arm.users]
    totals = [sum(arm.fallback[slot] * arm.users for arm in with_quota) for slot in range(len(slots))]
    return dict(zip(slots, quantise(totals), strict=True)) if with_quota else {}
