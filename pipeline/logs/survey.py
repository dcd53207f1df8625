"""What the log holds on each day: its fingerprint, its volume and its bad rows.

A fingerprint comes from the rows, so compacting a partition changes nothing. File listings only decide which
files must be scanned.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, timedelta

from pyspark.sql import DataFrame

from pipeline import revisions
from pipeline.config.clicks import MOST_DAILY_CLICKS
from pipeline.cutoff import epoch_ms
from pipeline.digest import digest
from pipeline.logs.log import ClickLog
from pipeline.logs.partitions import Partition
from pipeline.logs.pieces import survey_pieces
from pipeline.spark import query
from pipeline.workdir.manifests import Sequences, Volume
from pipeline.workdir.surveys import Group, Piece, RobotClicks, Surveys

FAR_FROM_PARTITION = "far_from_partition"

_LATEST_ARRIVAL = timedelta(days=7)
_UNSET_CLOCKS_END = date(1980, 1, 1)


@dataclass
class Arrival:
    """The clicks that one piece of a partition brought to a day."""

    partition: Partition
    piece: Piece
    clicks: int = 0
    hash_sum: int = 0
    earliest: float = math.inf


@dataclass
class Day:
    arrivals: list[Arrival] = field(default_factory=list)
    without_item: int = 0
    by_robots: int = 0  # kept out of the volumes below, which a robot would swamp
    by_hour: Counter[int] = field(default_factory=Counter)
    by_token: Counter[str] = field(default_factory=Counter)
    rejects: Counter[str] = field(default_factory=Counter)
    odd_ids: Counter[str] = field(default_factory=Counter)
    partitions: set[Partition] = field(default_factory=set)

    @property
    def clicks(self) -> int:
        return self.by_token.total() + self.by_robots

    @property
    def is_plain(self) -> bool:
        """Whether a row's own hash is all that decides if it counts."""
        return not (self.without_item or self.by_robots)

    @property
    def fingerprint(self) -> str:
        return digest(self.clicks, sum(arrival.hash_sum for arrival in self.arrivals))

    def added_since(self, fingerprint: str, also_seen: list[Group]) -> list[Arrival] | None:
        """What has arrived since the day had that fingerprint. None if more than that may have changed.

        It was taken of the oldest arrivals and the groups `also_seen`, whose files have since been scanned again.
        """
        if fingerprint == self.fingerprint:
            return []
        arrivals = sorted(self.arrivals, key=lambda arrival: arrival.piece.scanned)
        clicks, hash_sum = sum(group.rows for group in also_seen), sum(group.hash_sum for group in also_seen)
        for place, arrival in enumerate(arrivals):
            if digest(clicks, hash_sum) == fingerprint:
                return arrivals[place:]
            clicks, hash_sum = clicks + arrival.clicks, hash_sum + arrival.hash_sum
        return None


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
        self._saved = saved
        self._pieces = survey_pieces(log, saved, rescan=rescan)
        for partition, own in self._pieces.of.items():
            for piece in own:
                for group in piece.groups:
                    self._add(partition, piece, group)
        self._set_robots_apart(rescan)

    @property
    def groups(self) -> dict[Partition, list[Group]]:
        return {partition: [one for piece in own for one in piece.groups] for partition, own in self._pieces.of.items()}

    def added_since(self, base: Sequences) -> dict[date, list[Arrival] | None]:
        """For each day that the snapshot knows, as `Day.added_since`."""
        cut = (piece for piece in self._pieces.cut_earlier if piece.cut_at == epoch_ms(base.cutoff))
        seen = [group for piece in cut for group in piece.groups if not (group.after_cutoff or group.problem)]
        return {
            when: day.added_since(base.fingerprints[str(when)], [group for group in seen if group.day == when])
            for when, day in self.days.items()
            if when <= base.day
        }

    def save(self) -> None:
        """For when its rows have been accepted, so that a refused log is read again."""
        while self._pieces.unsaved:
            self._saved.save(*self._pieces.unsaved.popitem())

    def _add(self, partition: Partition, piece: Piece, group: Group) -> None:
        when = group.day or partition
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
        if not day.arrivals or day.arrivals[-1].piece is not piece:
            day.arrivals.append(Arrival(partition, piece))
        arrival = day.arrivals[-1]
        arrival.clicks += group.rows
        arrival.hash_sum += group.hash_sum
        arrival.earliest = min(arrival.earliest, group.earliest or 0)
        day.without_item += group.without_item
        if group.token is not None:
            day.by_token[self.log.tokens[group.token]] += group.rows
            day.by_hour.update(dict(enumerate(group.by_hour)))

    def _set_robots_apart(self, rescan: bool) -> None:
        """A robot's clicks may lie in many pieces, so they are counted for a whole day, if it can have any."""
        keys = {
            when: digest(self.log.reading, revisions.SURVEYS, when, day.fingerprint)
            for when, day in self.days.items()
            if sum(arrival.piece.busiest[when] for arrival in day.arrivals) > MOST_DAILY_CLICKS
        }
        robots = {when: None if rescan else self._saved.find(key, RobotClicks) for when, key in keys.items()}
        if unknown := [when for when, saved in robots.items() if saved is None]:
            tables, cutoff = {"clicks": self.rows_on(unknown)}, epoch_ms(self.log.cutoff.instant)
            rows = query("robots", tables, cutoff=cutoff, most=MOST_DAILY_CLICKS).collect()
            for when in unknown:
                counts = [(row.token, row.hour, row.clicks) for row in rows if row.day == str(when)]
                robots[when] = self._pieces.unsaved[keys[when]] = RobotClicks(counts=counts)
        for when, found in robots.items():
            day = self.days[when]
            for token, hour, clicks in found.counts if found else ():
                day.by_robots += clicks
                day.by_token -= Counter({self.log.tokens[token]: clicks})
                day.by_hour[hour] -= clicks

    def _is_stray(self, when: date, partition: Partition) -> bool:
        if partition is None:
            return not _UNSET_CLOCKS_END <= when <= date.today() + _LATEST_ARRIVAL
        return partition in self.days and abs(when - partition) > _LATEST_ARRIVAL

    @property
    def fingerprints(self) -> dict[str, str]:
        return {str(when): day.fingerprint for when, day in self.days.items()}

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

    def rows_on(self, days: Collection[date]) -> DataFrame:
        """Reads only those days' partitions."""
        partitions = {partition for day in days for partition in self.days[day].partitions}
        return self.log.rows(partitions).where(self.log.is_on(days))

    def clicks_on(self, days: Collection[date]) -> DataFrame:
        return self.log.clicks(self.rows_on(days), sum(self.days[day].clicks for day in days))

    def clicks_since(self, first: date) -> DataFrame:
        return self.clicks_on([day for day in self.days if day >= first])
