"""What the log holds on each day: its fingerprint, its volume and its bad rows.

A fingerprint comes from the rows, so compacting a partition changes nothing. File listings only decide which
partitions must be scanned again.
"""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date

from pyspark.sql import DataFrame

from pipeline.config.clicks import LONGEST_USER_ID, MOST_DAILY_CLICKS
from pipeline.cutoff import epoch_ms
from pipeline.digest import digest
from pipeline.errors import InputError
from pipeline.logs.log import ClickLog, Partition
from pipeline.spark import query
from pipeline.workdir.manifests import Volume
from pipeline.workdir.surveys import Group, Surveys

_PROBLEMS = {
    "malformed_line": ("cannot be split into the header's columns", "Repair those lines"),
    "missing_user": ("have no readable user id", "Check clicks.columns.user_id"),
    "long_user_id": (f"have a user id of more than {LONGEST_USER_ID} bytes", "Check clicks.columns.user_id"),
    "unreadable_time": ("have an unreadable time", 'Set clicks.time_format (such as "dd/MM/yyyy HH:mm:ss")'),
    "unknown_modality": ("have an unknown modality", "Add it under [modalities] or clicks.ignore_modalities"),
    "unreadable_duration": ("have an unreadable duration", "Give durations as seconds, such as 12.5"),
}


@dataclass
class Day:
    hash_sum: int = 0
    by_robots: int = 0  # kept out of the volumes below, which a robot would swamp
    by_hour: Counter[int] = field(default_factory=Counter)
    by_token: Counter[str] = field(default_factory=Counter)
    rejects: Counter[str] = field(default_factory=Counter)
    partitions: set[Partition] = field(default_factory=set)

    @property
    def clicks(self) -> int:
        return self.by_token.total() + self.by_robots


class Survey:
    """The days of a log's window, up to its cutoff."""

    def __init__(self, log: ClickLog, saved: Surveys, *, rescan: bool = False) -> None:
        self.log, self.started = log, time.time()
        self.days = {day: Day() for day in log.days}
        self._undated = Day()  # rows with neither a readable time nor a partition
        self._rows_outside_window = 0
        for partition, groups in _survey_partitions(log, saved, rescan).items():
            for group in groups:
                self._add(partition, group)

    def _add(self, partition: Partition, group: Group) -> None:
        when = date.fromisoformat(group.day) if group.day else partition
        day = self._undated if when is None else self.days.get(when)
        if day is None:
            self._rows_outside_window += group.rows
            return
        day.partitions.add(partition)
        if group.problem:
            day.rejects[group.problem] += group.rows
            return
        day.hash_sum += group.hash_sum
        if group.is_robot:
            day.by_robots += group.rows
        elif group.token is not None:
            day.by_token[self.log.tokens[group.token]] += group.rows
            day.by_hour.update(dict(enumerate(group.by_hour)))

    @property
    def fingerprints(self) -> dict[str, str]:
        return {str(when): digest(day.clicks, day.hash_sum) for when, day in self.days.items()}

    @property
    def volumes(self) -> dict[date, Volume]:
        return {
            when: Volume(by_hour=[day.by_hour[hour] for hour in range(24)], by_token=day.by_token)
            for when, day in self.days.items()
        }

    @property
    def clicks(self) -> int:
        return sum(day.clicks for day in self.days.values())

    @property
    def rejects(self) -> Counter[str]:
        return sum((day.rejects for day in self.days.values()), self._undated.rejects)

    def partitions_since(self, first: date) -> set[Partition]:
        return {partition for when, day in self.days.items() if when >= first for partition in day.partitions}

    def clicks_since(self, first: date) -> DataFrame:
        return self.log.clicks(self.partitions_since(first), first)

    def refuse_bad_rows(self) -> None:
        """Judge the last whole day by itself, since a window of good days would hide it, and then the window."""
        log, last, rejects = self.log, self.log.cutoff.last_whole_day, self.rejects
        if day := self.days.get(last):
            name = log.name_of(last) if last in log.listings else f"{log.source}, {last}"
            self._refuse(name, day.rejects, day.clicks + day.rejects.total(), day.partitions, last)
        rows = self.clicks + rejects.total() + (self._rows_outside_window if self._undated.rejects else 0)
        self._refuse(log.source, rejects, rows, self.partitions_since(date.min) | self._undated.partitions, log.days[0])

    def _refuse(self, name: str, rejects: Counter[str], rows: int, partitions: set[Partition], first: date) -> None:
        limit = self.log.settings.max_bad_share
        if rejects.total() <= limit * rows:
            return
        (problem, count), *others = rejects.most_common()
        what, way_out = _PROBLEMS[problem]
        tables = {"clicks": self.log.rows(partitions)}
        values = query("bad_values", tables, problem=problem, first_day=first, last_day=self.log.cutoff.day).collect()
        examples = ", ".join(f'"{row.value}": {row.rows:,}' for row in values)
        also = "".join(f", and {count:,} {_PROBLEMS[other][0]}" for other, count in others)
        raise InputError(
            f"{name}: {count:,} of {rows:,} rows {what} ({examples}){also}.",
            f"{way_out}, or raise clicks.max_bad_share (now {limit}).",
        )

    def refuse_empty_day(self) -> None:
        last = self.log.cutoff.day
        if not self.days[last].clicks:
            latest = max((when for when, day in self.days.items() if day.clicks), default=None)
            raise InputError(
                f"{self.log.source} has no clicks on {last} in {self.log.cutoff.zone}"
                + (f" (the latest before it are on {latest})" if latest else "")
                + ". Rerun once they have arrived, or pass --allow-empty-day if there really were none."
            )


def _survey_partitions(log: ClickLog, saved: Surveys, rescan: bool) -> dict[Partition, list[Group]]:
    """The groups before the cutoff, scanning only the partitions that have no saved survey."""
    cutoff = log.cutoff

    def holds_for_any_cutoff(groups: list[Group]) -> bool:
        return cutoff.ends_day or all(group.day != str(cutoff.day) for group in groups)

    keys = {partition: digest(log.reading, files) for partition, files in log.listings.items() if files}
    surveys = {}
    for partition, key in keys.items():
        groups = None if rescan else saved.find(key)
        if groups is not None and holds_for_any_cutoff(groups):
            surveys[partition] = groups
    if unknown := log.listings.keys() - surveys.keys():
        scanned = _scan(log, unknown)
        for partition in unknown & keys.keys():
            if holds_for_any_cutoff(scanned[partition]):
                saved.save(keys[partition], [group.changed(after_cutoff=False) for group in scanned[partition]])
        surveys |= scanned
    return {partition: [group for group in groups if not group.after_cutoff] for partition, groups in surveys.items()}


def _scan(log: ClickLog, partitions: set[Partition]) -> dict[Partition, list[Group]]:
    counted = query(
        "survey", {"clicks": log.rows(partitions)}, cutoff=epoch_ms(log.cutoff.instant), most=MOST_DAILY_CLICKS
    )
    groups = defaultdict(list)
    for row in counted.collect():
        groups[row.partition_day].append(Group.model_validate(row.asDict()))
    return groups
