"""How each day's quotas did. A scorecard has only means, and names no user."""

import re
from datetime import date

from pipeline.records import Instant, Record
from pipeline.workdir.folder import Folder

_LATEST = "scorecards/standing.json"


class Baseline(Record):
    cosine: float
    log_loss: float
    cosine_lead: float  # of what was served over this baseline
    standard_error: float  # of that lead


class CardFigures(Record):
    """Means over cases: users who clicked that day. An arm without a quota has only what was clicked."""

    cases: int
    cosine: float | None = None
    log_loss: float | None = None
    served_shares: dict[str, float] = {}
    clicked_shares: dict[str, float] = {}
    zero_slot_share: float | None = None
    effective_slots: float | None = None  # so many equal slots would have the entropy of a user's page
    fallback_share: float | None = None  # of users whom the version did not know
    baselines: dict[str, Baseline] = {}
    log_loss_by_unit: dict[str, dict[str, float]] = {}  # by pages, and for a click, a second or a unit of worth

    @property
    def fits(self) -> dict[str, "CardFigures | Baseline"]:
        """Whatever has a cosine and a log loss: what was served, and then the baselines."""
        return {"served": self, **self.baselines}


class ServedVersion(Record):
    version: str
    start: Instant
    end: Instant


class Cohort(Record):
    """A day's cases whose histories were about equally long."""

    cases: int
    effective_slots: float


class ShownSlot(Record):
    """A slot's part of the impressions, and of the pages that their users were served."""

    served: float
    shown: float
    slope: float | None  # of a user's shown share on their served one: 1 if it follows, 0 if it does not
    ignored: bool | None  # None with too few users to tell


class Shown(Record):
    arms: dict[str, dict[str, ShownSlot]] = {}  # by arm and slot
    reason: str | None = None  # why there are none

    @property
    def ignored(self) -> dict[str, list[str]]:
        """The slots whose quotas did not reach the pages, for each arm that has any."""
        by_arm = {arm: [slot for slot, one in slots.items() if one.ignored] for arm, slots in self.arms.items()}
        return {arm: slots for arm, slots in by_arm.items() if slots}


class Card(CardFigures):
    day: date
    rehearsal: bool
    below_baseline: bool
    arms: dict[str, CardFigures]
    versions: list[ServedVersion]
    missing_versions: list[str]
    left_out: dict[str, int]  # clicks, by reason
    cohorts: dict[int, Cohort] = {}  # numbered by length of history; release 0.2 stored none
    shown: Shown | None = None  # with [impressions]


class CardInContext(Record):
    """A day's card in the light of those before it."""

    card: Card
    day_end: Instant
    days_below_baseline: int  # in a row
    narrowing: float  # the part of their effective slots that users have lost


class Scorecards:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def days(self, *, rehearsal: bool = False) -> list[date]:
        """The days that have a card, oldest first."""
        names = (name.removesuffix(".json") for name in self._folder.names(_folder_of(rehearsal)))
        return [date.fromisoformat(name) for name in names if re.fullmatch(r"\d{4}-\d\d-\d\d", name)]

    def find(self, day: date, *, rehearsal: bool = False) -> Card | None:
        return self._folder.read_if_sound(f"{_folder_of(rehearsal)}/{day}.json", Card)

    def save(self, card: Card) -> None:
        self._folder.write_record(f"{_folder_of(card.rehearsal)}/{card.day}.json", card)

    def latest(self) -> CardInContext | None:
        """The card of the latest day that was scored."""
        return self._folder.read_if_sound(_LATEST, CardInContext)

    def set_latest(self, latest: CardInContext) -> None:
        self._folder.write_record(_LATEST, latest)


def _folder_of(rehearsal: bool) -> str:
    return "scorecards/rehearsals" if rehearsal else "scorecards/days"
