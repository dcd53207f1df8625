"""Surveys a partition in pieces, so that a file that is added to it is all that has to be scanned."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from itertools import groupby

from pyspark.sql import DataFrame

from pipeline import revisions
from pipeline.config.clicks import MOST_DAILY_CLICKS
from pipeline.cutoff import DAY, Cutoff, epoch_ms
from pipeline.digest import digest
from pipeline.logs.log import ClickLog
from pipeline.logs.partitions import Partition
from pipeline.models.days import DAY_MS
from pipeline.records import Record
from pipeline.spark import query
from pipeline.workdir.surveys import Group, Piece, SurveyedPartition, Surveys

# Pieces are kept apart for as long as a snapshot from between them is likely to be built on.
_APART_SECONDS = 2 * 86400


def survey_pieces(
    log: ClickLog, saved: Surveys, *, rescan: bool
) -> tuple[dict[Partition, list[Piece]], dict[str, Record]]:
    """Each partition's pieces, and the records that would spare the next survey some work, by their keys."""
    pieces, unknown, unsaved = dict[Partition, list[Piece]](), dict[Partition, set[str]](), dict[str, Record]()
    for partition in log.source.states:
        marks = log.marks(partition)
        record = saved.find(_key(log, partition), SurveyedPartition) if marks and not rescan else None
        standing = [piece for piece in (record.pieces if record else ()) if marks.issuperset(piece.marks)]
        pieces[partition] = [piece for piece in standing if _is_before(piece, log.cutoff)]
        if len(fewer := _old_ones_joined(standing)) < len(standing):
            unsaved[_key(log, partition)] = SurveyedPartition(pieces=fewer)
        if (new := marks.difference(*(piece.marks for piece in pieces[partition]))) or not marks:
            unknown[partition] = new
    for partition, piece in _scan(log, unknown).items() if unknown else ():
        if piece.marks and _is_before(piece, log.cutoff):
            for_any_cutoff = piece.changed(groups=[group.changed(after_cutoff=False) for group in piece.groups])
            kept = [*_old_ones_joined(pieces[partition]), for_any_cutoff]
            unsaved[_key(log, partition)] = SurveyedPartition(pieces=kept)
        pieces[partition].append(piece)
    return pieces, unsaved


def _key(log: ClickLog, partition: Partition) -> str:
    return digest(log.name, log.reading, revisions.SURVEYS, partition)


def _is_before(piece: Piece, cutoff: Cutoff) -> bool:
    """Whether its rows of the cutoff's day all come before the cutoff. Those of later days are told by their day."""
    day, end = cutoff.day, epoch_ms(cutoff.instant)
    return all((group.latest or 0) < end for group in piece.groups if group.day == day)


def _scan(log: ClickLog, marks: dict[Partition, set[str]]) -> dict[Partition, Piece]:
    rows, scanned = log.rows(marks, frozenset().union(*marks.values())), time.time()
    counts = log.grouped(rows, lambda rows: query("row_counts", {"clicks": rows}, cutoff=epoch_ms(log.cutoff.instant)))
    groups = defaultdict[Partition, list[Group]](list)
    for row in query("survey", {"counts": counts}).collect():
        groups[row.partition_day].append(Group.model_validate(row.asDict()))
    busiest = _busiest(rows, _rows_by_day(group for own in groups.values() for group in own), log.cutoff)
    return {
        partition: Piece(
            marks=sorted(own),
            scanned=scanned,
            groups=groups[partition],
            busiest=_rows_by_day(groups[partition]) & busiest,
        )
        for partition, own in marks.items()
    }


def _rows_by_day(groups: Iterable[Group]) -> Counter[date]:
    rows = Counter[date]()
    for group in groups:
        if group.day:
            rows[group.day] += group.rows
    return rows


def _busiest(rows: DataFrame, rows_by_day: Counter[date], cutoff: Cutoff) -> Counter[date]:
    """For each day, a number of rows that no user exceeds. A small day has no room for a robot, and needs no query."""
    large = [day for day, count in rows_by_day.items() if count > MOST_DAILY_CLICKS]
    in_utc = {row.day: row.rows for row in query("busiest", {"clicks": rows}).collect()} if large else {}
    busiest = rows_by_day.copy()
    for day in large:
        start, end = (epoch_ms(cutoff.start_of(when)) for when in (day, day + DAY))
        busiest[day] = sum(in_utc.get(number, 0) for number in range(start // DAY_MS, (end - 1) // DAY_MS + 1))
    return busiest


def _old_ones_joined(pieces: list[Piece]) -> list[Piece]:
    """Or every refresh of the whole window would leave a piece to read."""
    old = [piece for piece in pieces if piece.scanned < time.time() - _APART_SECONDS]
    if len(old) < 2:
        return pieces
    groups = sorted((group for piece in old for group in piece.groups), key=_kind)
    joined = Piece(
        marks=[mark for piece in old for mark in piece.marks],
        scanned=max(piece.scanned for piece in old),
        groups=[_joined(list(alike)) for _, alike in groupby(groups, _kind)],
        busiest=sum((Counter(piece.busiest) for piece in old), Counter[date]()),
    )
    return [joined, *(piece for piece in pieces if piece.scanned > joined.scanned)]


def _kind(group: Group) -> str:
    return repr((group.day, group.problem, group.token, group.odd_id))


def _joined(groups: list[Group]) -> Group:
    def column(name: str) -> list:
        return [getattr(group, name) for group in groups]

    return groups[0].changed(
        **{name: sum(column(name)) for name in ("rows", "without_item", "hash_sum")},
        **{name: any(column(name)) for name in ("item_id_found", "duration_found")},
        earliest=min(column("earliest")) if groups[0].day else None,
        latest=max(column("latest")) if groups[0].day else None,
        by_hour=list(map(sum, zip(*column("by_hour"), strict=True))),
    )
