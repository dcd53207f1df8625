"""What each partition of a log held, so that only new files have to be scanned."""

from datetime import date

from pipeline.records import Record, Stored
from pipeline.workdir.folder import Folder


class Group(Record):
    """Rows of one partition that are alike, as sql/survey.sql counts them."""

    day: date | None
    after_cutoff: bool
    problem: str | None
    token: int | None
    odd_id: str | None
    rows: int
    without_item: int
    hash_sum: int
    earliest: int | None  # in epoch ms
    latest: int | None
    by_hour: list[int]
    item_id_found: bool
    duration_found: bool


class Piece(Record):
    """As much of a partition as one scan found new."""

    marks: list[str]  # a hash of each of its files or, in a table, one of the partition's state
    scanned: float
    groups: list[Group]
    busiest: dict[date, int]  # nobody has more of its rows on that day
    cut_at: int | None = None  # the cutoff, in epoch ms, if its files were open: they had later rows of that day


class SurveyedPartition(Record):
    pieces: list[Piece]


class RobotClicks(Record):
    """Of one day."""

    counts: list[tuple[int, int, int]]  # token, hour, clicks


class Surveys:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def find(self, key: str, kind: type[Stored]) -> Stored | None:
        return self._folder.read_if_sound(f"surveys/{key}.json", kind)

    def save(self, key: str, record: Record) -> None:
        self._folder.write_record(f"surveys/{key}.json", record)

    def forget(self, before: float) -> None:
        self._folder.delete_older("surveys", before)

    def without_writing(self) -> "Surveys":
        return _Unsaved(self._folder)


class _Unsaved(Surveys):
    """Keeps new surveys in memory, so that a dry run scans each partition once and writes nothing."""

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        self._kept: dict[str, Record] = {}

    def find(self, key: str, kind: type[Stored]) -> Stored | None:
        return kept if isinstance(kept := self._kept.get(key), kind) else super().find(key, kind)

    def save(self, key: str, record: Record) -> None:
        self._kept[key] = record
