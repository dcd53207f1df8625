"""What each day's probes found. A day has only sums, and names no user."""

from datetime import date

from pipeline.records import Record
from pipeline.workdir.folder import Folder

# Sums over users of the product of each two of these. The usual ones are totals over the days before.
FIGURES = ("1", "clicks", "seconds", "usual clicks", "usual seconds")
Products = list[list[float]]


class MoveSums(Record):
    """Of the users of one arm whose pages allowed a move."""

    aim: str  # of that arm, as `QuotaSettings.aim` gives it
    loses: str
    gains: str
    probed: Products
    unprobed: Products


class ProbeDay(Record):
    day: date
    places: dict[str, float]  # of each slot on the mean page
    moves: list[MoveSums]


class ProbeDays:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def find(self, day: date, *, rehearsal: bool) -> ProbeDay | None:
        return self._folder.read_if_sound(_path(day, rehearsal), ProbeDay)

    def save(self, found: ProbeDay, *, rehearsal: bool) -> None:
        self._folder.write_record(_path(found.day, rehearsal), found)


def _path(day: date, rehearsal: bool) -> str:
    return f"probes/{'rehearsals' if rehearsal else 'days'}/{day}.json"
