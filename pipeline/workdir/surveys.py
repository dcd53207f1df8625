"""What each partition of the click log held, by the hash of its file listing."""

from pipeline.records import Record
from pipeline.workdir.folder import Folder


class Group(Record):
    """Rows of one partition that are alike, as sql/survey.sql counts them."""

    day: str | None
    after_cutoff: bool
    problem: str | None
    token: int | None
    is_robot: bool
    rows: int
    hash_sum: int
    by_hour: list[int]
    odd_id: str | None = None
    item_id_found: bool = True
    duration_found: bool = True


class _Survey(Record):
    groups: list[Group]


class Surveys:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def find(self, key: str) -> list[Group] | None:
        survey = self._folder.read_if_sound(f"surveys/{key}.json", _Survey)
        return survey.groups if survey else None

    def save(self, key: str, groups: list[Group]) -> None:
        self._folder.write_record(f"surveys/{key}.json", _Survey(groups=groups))

    def forget(self, before: float) -> None:
        self._folder.delete_older("surveys", before)

    def without_writing(self) -> "Surveys":
        return _Unsaved(self._folder)


class _Unsaved(Surveys):
    """Keeps new surveys in memory, so that a dry run scans each partition once and writes nothing."""

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        self._kept: dict[str, list[Group]] = {}

    def find(self, key: str) -> list[Group] | None:
        return self._kept[key] if key in self._kept else super().find(key)

    def save(self, key: str, groups: list[Group]) -> None:
        self._kept[key] = groups
