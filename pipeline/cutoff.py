"""Days, time zones and the instant that a round's clicks must come before."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import groupby
from zoneinfo import ZoneInfo

from pipeline.errors import InputError

DAY = timedelta(days=1)


def end_of_day(day: date, zone: tzinfo) -> datetime:
    """The first instant after `day` in `zone`, in UTC."""
    return datetime.combine(day + DAY, time(), zone).astimezone(UTC)


def epoch_ms(instant: datetime) -> int:
    return round(instant.timestamp() * 1000)


def days_between(first: date, last: date) -> list[date]:
    """The days from `first` to `last`, both included."""
    return [first + DAY * offset for offset in range((last - first).days + 1)]


def runs_of(days: Iterable[date]) -> list[list[date]]:
    """Sort the days, and group those that follow each other."""
    numbered = enumerate(sorted(days))
    return [[day for _, day in run] for _, run in groupby(numbered, lambda pair: pair[1] - pair[0] * DAY)]


def spell_days(days: Iterable[date]) -> str:
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs_of(days))


@dataclass(frozen=True)
class Cutoff:
    """An exclusive UTC instant in whole seconds, never in the future, and the zone that gives it a day."""

    instant: datetime
    zone: ZoneInfo

    def __post_init__(self) -> None:
        object.__setattr__(self, "instant", self.instant.astimezone(UTC).replace(microsecond=0))
        if self.instant > datetime.now(UTC):
            raise InputError(
                f"The cutoff {self.instant.astimezone(self.zone):%Y-%m-%d %H:%M} ({self.zone}) is in the future: "
                f"{self.day} is not over yet. Choose an earlier day."
            )

    @classmethod
    def after(cls, day: date, zone: ZoneInfo) -> "Cutoff":
        return cls(end_of_day(day, zone), zone)

    @property
    def day(self) -> date:
        """The day of the last instant before the cutoff."""
        return (self.instant - timedelta(seconds=1)).astimezone(self.zone).date()

    @property
    def ends_day(self) -> bool:
        return self.instant == end_of_day(self.day, self.zone)

    @property
    def last_whole_day(self) -> date:
        return self.day if self.ends_day else self.day - DAY

    @property
    def label(self) -> str:
        """The instant as text that is fit for file names, and sorts by time."""
        return f"{self.instant:%Y%m%dT%H%M%SZ}"

    def window(self, days: int) -> list[date]:
        """The `days` days that end with the cutoff's own."""
        return days_between(self.day - DAY * (days - 1), self.day)

    def start_of(self, day: date) -> datetime:
        return end_of_day(day - DAY, self.zone)

    def span_ms(self, first: date, last: date) -> tuple[int, int]:
        """The start of `first` and the end of `last`, in epoch ms."""
        return epoch_ms(self.start_of(first)), epoch_ms(end_of_day(last, self.zone))


def yesterday(zone: ZoneInfo, now: datetime | None = None) -> date:
    """The last day that had ended by `now`."""
    return (now or datetime.now(UTC)).astimezone(zone).date() - DAY
