"""Surveys a partition in pieces, so that a file that is added to it is all that has to be scanned."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby

from pyspark.sql import DataFrame

from pipeline.config.clicks import MOST_DAILY_CLICKS
from pipeline.cutoff import DAY, Cutoff, epoch_ms
from pipeline.logs.log import ClickLog
from pipeline.logs.partitions import Partition
from pipeline.models.days import DAY_MS
from pipeline.quota.durations import MARKS_MS
from pipeline.records import Record
from pipeline.sequences.waiting import MOST_WAITING, unaffected, waiting_items
from pipeline.spark import query
from pipeline.workdir.surveys import ITEM_INDEX, Group, Piece, SurveyedPartition, Surveys

# Pieces are kept apart for as long as a snapshot from between them is likely to be built on.
_APART_SECONDS = 2 * 86400
_MOST_CUT = 3  # pieces of open files that are kept, for the last refreshes
# So few rows that the bounds of a day's many pieces still add up to less than a robot's clicks.
_ROWS_PER_GROUP = 200
_FEWEST_GROUPS = 4096
_SUMS = ["rows", "without_item", "hash_sum", "unknown_items", "copied"]
_SUMS += ["durations", "long_durations", "impossible_durations"]

_Groups = list[tuple[str | None, Group]]  # each with its file, if that is open


@dataclass
class Pieces:
    by_partition: dict[Partition, list[Piece]] = field(default_factory=dict)
    # As earlier surveys cut them, and their files unchanged since. They show what an earlier snapshot has seen.
    cut_earlier: list[Piece] = field(default_factory=list)
    unsaved: dict[str, Record] = field(default_factory=dict)  # what would spare the next survey some work, by key


def survey_pieces(log: ClickLog, saved: Surveys, *, rescan: bool) -> Pieces:
    pieces = Pieces()
    to_keep: dict[Partition, list[Piece]] = {}
    to_scan: dict[Partition, set[str]] = {}
    if log.items and log.items.needs_saving:
        pieces.unsaved[ITEM_INDEX] = log.items.index
    for partition, own in _still_true(log, None if rescan else saved).items():
        marks = log.marks(partition)
        closed = [piece for piece in own if not piece.cut_at and _is_before(piece, log.cutoff)]
        pieces.by_partition[partition] = closed
        cut = [piece for piece in own if piece.cut_at]
        pieces.cut_earlier += cut
        to_keep[partition] = _old_ones_joined(closed) + cut[-_MOST_CUT:]
        if len(to_keep[partition]) < len(closed + cut):
            pieces.unsaved[log.survey_key(partition)] = SurveyedPartition(pieces=to_keep[partition])
        if (new := marks.difference(*(piece.marks for piece in closed))) or not marks:
            to_scan[partition] = new
    for partition, piece in _scan(log, to_scan) if to_scan else ():
        pieces.by_partition[partition].append(piece)
        if piece.marks:
            others = [other for other in to_keep[partition] if not piece.cut_at or other.cut_at != piece.cut_at]
            to_keep[partition] = [*others, piece if piece.cut_at else _for_any_cutoff(piece)]
            pieces.unsaved[log.survey_key(partition)] = SurveyedPartition(pieces=to_keep[partition])
    return pieces


def _still_true(log: ClickLog, saved: Surveys | None) -> dict[Partition, list[Piece]]:
    """Each partition's saved pieces, less those whose files or items have changed."""
    pieces = {}
    for partition in log.source.states:
        marks = log.marks(partition)
        record = saved.find(log.survey_key(partition), SurveyedPartition) if marks and saved else None
        pieces[partition] = [piece for piece in (record.pieces if record else ()) if marks.issuperset(piece.marks)]
    return unaffected(log.items, pieces) if log.items else pieces


def _for_any_cutoff(piece: Piece) -> Piece:
    return piece.changed(groups=[group.changed(after_cutoff=False) for group in piece.groups])


def _is_before(piece: Piece, cutoff: Cutoff) -> bool:
    """Whether its rows of the cutoff's day all come before the cutoff. Those of later days are told by their day."""
    day, end = cutoff.day, epoch_ms(cutoff.instant)
    return all((group.latest or 0) < end for group in piece.groups if group.day == day)


def _scan(log: ClickLog, marks: dict[Partition, set[str]]) -> Iterator[tuple[Partition, Piece]]:
    """Scan those files into pieces. Open files make one of their own, since a later cutoff has to scan them again."""
    files = frozenset().union(*marks.values())
    rows = log.rows(marks, files)
    scanned = time.time()
    cutoff = epoch_ms(log.cutoff.instant)
    counts = log.grouped(rows, lambda rows: query("row_counts", {"clicks": rows}, cutoff=cutoff, marks=MARKS_MS))
    found, waiting = _count(log, counts)
    rows_by_day = _rows_by_day(group for own in found.values() for _, group in own)
    busiest = _busiest(log.unjudged_rows(marks, files), rows_by_day, log.cutoff)

    def piece(own: set[str], groups: list[Group], cut_at: int | None = None) -> Piece:
        return Piece(
            marks=sorted(own),
            scanned=scanned,
            groups=groups,
            busiest=_rows_by_day(groups) & busiest,
            cut_at=cut_at,
            items=log.items.index.fingerprint if log.items else None,
            waiting=waiting.get(partition, []) if any(group.unknown_items for group in groups) else [],
        )

    for partition, own in marks.items():
        closed = [group for file, group in found[partition] if file is None]
        if open_files := {file for file, _ in found[partition] if file is not None}:
            opened = [group for file, group in found[partition] if file is not None]
            if (open_marks := log.marks_of_files(partition, open_files)) is None:
                open_marks, opened, closed = own, opened + closed, []
            yield partition, piece(open_marks, opened, cutoff)
            own = own - open_marks
        if own or not open_files:
            yield partition, piece(own, closed)


def _count(log: ClickLog, counts: DataFrame) -> tuple[Mapping[Partition, _Groups], dict[Partition, list[int]]]:
    """Each partition's groups, and the unknown items that its rows wait for."""
    if log.items:
        counts = counts.localCheckpoint(eager=False)  # so that both come from one scan
    found = defaultdict[Partition, _Groups](list)
    for row in query("survey", {"counts": counts}, end=epoch_ms(log.cutoff.start_of(log.cutoff.day + DAY))).collect():
        found[row.partition_day].append((row.open_file, Group.model_validate(row.asDict())))
    is_any_waiting = any(group.unknown_items for own in found.values() for _, group in own)
    return found, waiting_items(counts) if is_any_waiting else {}


def _rows_by_day(groups: Iterable[Group]) -> Counter[date]:
    rows = Counter[date]()
    for group in groups:
        if group.day:
            rows[group.day] += group.rows
    return rows


def _busiest(rows: DataFrame, rows_by_day: Counter[date], cutoff: Cutoff) -> Counter[date]:
    """A bound on one user's rows on each day. A small day has no room for a robot, and needs no query."""
    large = [day for day, count in rows_by_day.items() if count > MOST_DAILY_CLICKS]
    busiest = rows_by_day.copy()
    if not large:
        return busiest
    groups = max(max(rows_by_day.values()) // _ROWS_PER_GROUP, _FEWEST_GROUPS)
    in_utc = {row.day: row.rows for row in query("busiest", {"clicks": rows}, groups=groups).collect()}
    for day in large:
        start, end = cutoff.span_ms(day, day)
        busiest[day] = sum(in_utc.get(number, 0) for number in range(start // DAY_MS, (end - 1) // DAY_MS + 1))
    return busiest


def _old_ones_joined(pieces: list[Piece]) -> list[Piece]:
    """Join the old pieces into one, or every refresh of the whole window would leave a piece to read."""
    old = [piece for piece in pieces if piece.scanned < time.time() - _APART_SECONDS]
    if len(old) < 2:
        return pieces
    groups = sorted((group for piece in old for group in piece.groups), key=_kind)
    joined = Piece(
        marks=[mark for piece in old for mark in piece.marks],
        scanned=max(piece.scanned for piece in old),
        groups=[_joined(list(alike)) for _, alike in groupby(groups, _kind)],
        busiest=sum((Counter(piece.busiest) for piece in old), Counter[date]()),
        items=old[0].items,
        waiting=sorted({key for piece in old for key in piece.waiting})[: MOST_WAITING + 1],
    )
    return [joined, *(piece for piece in pieces if piece.scanned > joined.scanned)]


def _kind(group: Group) -> str:
    return repr((group.day, group.problem, group.token, group.odd_id))


def _joined(groups: list[Group]) -> Group:
    def column(name: str) -> list:
        return [getattr(group, name) for group in groups]

    return groups[0].changed(
        **{name: sum(column(name)) for name in _SUMS},
        **{name: any(column(name)) for name in ("item_id_found", "duration_found")},
        earliest=min(column("earliest")) if groups[0].day else None,
        latest=max(column("latest")) if groups[0].day else None,
        **{name: list(map(sum, zip(*column(name), strict=True))) for name in ("by_hour", "beyond")},
    )
