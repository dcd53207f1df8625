"""Counts the good rows that are no clicks of their own: repeats, and the clicks of robots.

Either may lie in many pieces of a partition, so neither can be counted when a piece is scanned. Each function fills
in the days, and returns the records that would spare the next survey its work, by key.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import date

from pyspark.sql import DataFrame, Row

from pipeline.artefacts.manifests import HOURS
from pipeline.config.clicks import MOST_DAILY_CLICKS
from pipeline.cutoff import epoch_ms
from pipeline.digest import digest
from pipeline.logs.log import ClickLog
from pipeline.logs.partitions import Partition
from pipeline.quota.durations import MARKS_MS, Timings
from pipeline.records import Record
from pipeline.sequences.days import Arrival, Cells, SurveyedDay
from pipeline.spark import query
from pipeline.workdir.surveys import Counts, Repeats, RobotClicks, Surveys


def count_repeats(log: ClickLog, days: Mapping[date, SurveyedDay], saved: Surveys | None) -> dict[str, Record]:
    """Count the repeats, but only in hours that have gained or lost a file: a repeat has the time of its click."""
    stale = dict[date, set[int]]()
    for when, day in days.items():
        if day.without_item == day.clicks:
            continue
        known = saved.find(log.survey_key("repeats", when), Repeats) if saved else None
        if hours := _changed_hours(day, known):
            stale[when] = hours
        day.repeats = _cells(cell for cell in (known.counts if known else ()) if cell[1] not in hours)
    arrivals = [one for when, hours in stale.items() for one in days[when].arrivals if one.hours & hours]

    def repeats(partitions: set[Partition], marks: frozenset[str]) -> DataFrame:
        return query("repeats", {"repeated": log.repeated_rows(partitions, marks, list(stale))})

    found = _rows_by_day(arrivals, repeats)
    records: dict[str, Record] = {}
    for when, hours in stale.items():
        day = days[when]
        day.repeats += _cells(cell for cell in _counts(found[when]) if cell[1] in hours)
        counts = [(token, hour, rows) for (token, hour), rows in day.repeats.items()]
        key = log.survey_key("repeats", when)
        records[key] = Repeats(fingerprint=day.fingerprint, hours=_hours(day), counts=counts)
    return records


def count_robots(log: ClickLog, days: Mapping[date, SurveyedDay], saved: Surveys | None) -> dict[str, Record]:
    """Count the robots' clicks, a whole day at a time, and only where one user may have that many rows."""
    keys = {
        when: log.survey_key("robots", when, day.fingerprint)
        for when, day in days.items()
        if sum(arrival.piece.busiest[when] for arrival in day.arrivals) > MOST_DAILY_CLICKS
    }
    known = {when: saved.find(key, RobotClicks) if saved else None for when, key in keys.items()}
    unknown = [when for when, record in known.items() if record is None]
    arrivals = [arrival for when in unknown for arrival in days[when].arrivals]

    def robots(partitions: set[Partition], marks: frozenset[str]) -> DataFrame:
        rows = log.rows(partitions, marks).where(log.is_on(unknown))
        cutoff = epoch_ms(log.cutoff.instant)
        return query("robots", {"clicks": rows}, cutoff=cutoff, most=MOST_DAILY_CLICKS, marks=MARKS_MS)

    found = _rows_by_day(arrivals, robots)
    records = {when: record or _robot_clicks(found[when]) for when, record in known.items()}
    for when, record in records.items():
        days[when].robots = _cells(record.counts)
        days[when].has_busy_user = bool(record.counts)
        for token, timings in record.timings.items():
            days[when].timings[token] += -timings
    return {keys[when]: records[when] for when in unknown}


def _robot_clicks(rows: list[Row]) -> RobotClicks:
    timings = defaultdict[int, Timings](Timings)
    for row in rows:
        timings[row.token] += Timings(row.durations, row.beyond)
    return RobotClicks(counts=_counts(rows), timings=timings)


def _changed_hours(day: SurveyedDay, known: Repeats | None) -> set[int]:
    if known is None:
        return set(range(HOURS))
    if known.fingerprint == day.fingerprint:  # even if its files were compacted
        return set()
    return {hour for hour, hashed in enumerate(_hours(day)) if hashed != known.hours[hour]}


def _hours(day: SurveyedDay) -> list[str]:
    """A hash for each hour, of the arrivals that have rows in it."""
    return [
        digest(sorted((one.clicks, one.hash_sum) for one in day.arrivals if hour in one.hours)) for hour in range(HOURS)
    ]


def _rows_by_day(
    arrivals: list[Arrival], counts_in: Callable[[set[Partition], frozenset[str]], DataFrame]
) -> Mapping[date, list[Row]]:
    """Run a query on the partitions and the files of those arrivals."""
    rows = defaultdict[date, list[Row]](list)
    if arrivals:
        marks = frozenset(mark for arrival in arrivals for mark in arrival.piece.marks)
        for row in counts_in({arrival.partition for arrival in arrivals}, marks).collect():
            rows[date.fromisoformat(row.day)].append(row)
    return rows


def _counts(rows: list[Row]) -> Counts:
    return [(row.token, row.hour, row.clicks) for row in rows]


def _cells(counts: Iterable[tuple[int, int, int]]) -> Cells:
    return Counter({(token, hour): rows for token, hour, rows in counts})
