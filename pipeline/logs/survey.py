"""What the log holds on each day: its fingerprint, its volume and its bad rows.

A fingerprint comes from the rows, so compacting a partition changes nothing. File listings only decide which
partitions must be scanned again.
"""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta

from pyspark.sql import DataFrame

from pipeline import revisions
from pipeline.config.clicks import MOST_DAILY_CLICKS
from pipeline.cutoff import epoch_ms
from pipeline.digest import digest
from pipeline.logs.log import ClickLog
from pipeline.logs.partitions import Partition
from pipeline.spark import query
from pipeline.workdir.manifests import Volume
from pipeline.workdir.surveys import Group, Surveys

FAR_FROM_PARTITION = "far_from_partition"

_LATEST_ARRIVAL = timedelta(days=7)
_UNSET_CLOCKS_END = date(1980, 1, 1)


@dataclass
class Day:
    hash_sum: int = 0
    by_robots: int = 0  # kept out of the volumes below, which a robot would swamp
    by_hour: Counter[int] = field(default_factory=Counter)
    by_token: Counter[str] = field(default_factory=Counter)
    rejects: Counter[str] = field(default_factory=Counter)
    odd_ids: Counter[str] = field(default_factory=Counter)
    partitions: set[Partition] = field(default_factory=set)

    @property
    def clicks(self) -> int:
        return self.by_token.total() + self.by_robots


class Survey:
    """The days of a log's window, up to its cutoff."""

    def __init__(self, log: ClickLog, saved: Surveys, *, rescan: bool = False) -> None:
        self.log, self.started = log, time.time()
        self.days = {day: Day() for day in log.days}
        self.undated = Day()  # rows with neither a readable time nor a partition
        self.rows_outside_window = 0
        self.strays: Counter[date] = Counter()  # rows of the window's partitions that a wrong clock puts outside it
        self.partitions_with: defaultdict[str, set[Partition]] = defaultdict(set)  # by kind of odd id
        self.found_roles: set[str] = set()  # the optional columns that the window's rows have
        self._saved, self._unsaved = saved, dict[str, list[Group]]()
        self.groups = self._survey_partitions(rescan)
        for partition, groups in self.groups.items():
            for group in groups:
                self._add(partition, group)

    def _survey_partitions(self, rescan: bool) -> dict[Partition, list[Group]]:
        """Scans only the partitions that have no saved survey."""
        log, cutoff = self.log, self.log.cutoff

        def holds_for_any_cutoff(groups: list[Group]) -> bool:
            return cutoff.ends_day or all(group.day != str(cutoff.day) for group in groups)

        states = {partition: state for partition, state in log.source.states.items() if state}
        keys = {partition: digest(log.reading, revisions.SURVEYS, partition, states[partition]) for partition in states}
        surveys = {}
        for partition, key in keys.items():
            groups = None if rescan else self._saved.find(key)
            if groups is not None and holds_for_any_cutoff(groups):
                surveys[partition] = groups
        if unknown := log.source.states.keys() - surveys.keys():
            surveys |= _scan(log, unknown)
            for partition in unknown & keys.keys():
                if holds_for_any_cutoff(surveys[partition]):
                    self._unsaved[keys[partition]] = [group.changed(after_cutoff=False) for group in surveys[partition]]
        return surveys

    def save(self) -> None:
        """For when its rows have been accepted, so that a refused log is read again."""
        while self._unsaved:
            self._saved.save(*self._unsaved.popitem())

    def _add(self, partition: Partition, group: Group) -> None:
        when = date.fromisoformat(group.day) if group.day else partition
        day = self.undated if when is None else self.days.get(when)
        if when and day is None:
            self.rows_outside_window += group.rows
            if self._is_stray(when, partition):
                self.strays[when] += group.rows
        if day is None or group.after_cutoff:
            return
        day.partitions.add(partition)
        if group.odd_id:
            day.odd_ids[group.odd_id] += group.rows
            self.partitions_with[group.odd_id].add(partition)
        if group.problem:
            day.rejects[group.problem] += group.rows
            return
        self.found_roles.update(["item_id"] * group.item_id_found + ["duration"] * group.duration_found)
        day.hash_sum += group.hash_sum
        if group.is_robot:
            day.by_robots += group.rows
        elif group.token is not None:
            day.by_token[self.log.tokens[group.token]] += group.rows
            day.by_hour.update(dict(enumerate(group.by_hour)))

    def _is_stray(self, when: date, partition: Partition) -> bool:
        if partition is None:
            return not _UNSET_CLOCKS_END <= when <= date.today() + _LATEST_ARRIVAL
        return partition in self.days and abs(when - partition) > _LATEST_ARRIVAL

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
        return sum((day.rejects for day in self.days.values()), self.undated.rejects)

    @property
    def left_out(self) -> Counter[str]:
        """The bad rows and the strays, which are warned of but never stop a round."""
        return self.rejects + Counter({FAR_FROM_PARTITION: self.strays.total()})

    @property
    def odd_ids(self) -> Counter[str]:
        return sum((day.odd_ids for day in self.days.values()), Counter[str]())

    def partitions_since(self, first: date) -> set[Partition]:
        return {partition for when, day in self.days.items() if when >= first for partition in day.partitions}

    def clicks_on(self, days: list[date]) -> DataFrame:
        """Reads only those days' partitions, which may bring some clicks of other days along."""
        partitions = {partition for day in days for partition in self.days[day].partitions}
        return self.log.clicks(partitions, min(days, default=self.log.cutoff.day))

    def clicks_since(self, first: date) -> DataFrame:
        return self.log.clicks(self.partitions_since(first), first)


def _scan(log: ClickLog, partitions: set[Partition]) -> dict[Partition, list[Group]]:
    counted = query(
        "survey", {"clicks": log.rows(partitions)}, cutoff=epoch_ms(log.cutoff.instant), most=MOST_DAILY_CLICKS
    )
    groups: dict[Partition, list[Group]] = {partition: [] for partition in partitions}
    for row in counted.collect():
        groups[row.partition_day].append(Group.model_validate(row.asDict()))
    return groups
