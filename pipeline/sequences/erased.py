"""Keeps erased users' clicks out of everything that is made from a log, which still has them.

That includes clicks ahead: those that were in the log at their user's erasure, but are dated later. A row was there if
its file was. Where the file cannot tell, a time that has still not come gives the row away.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from pipeline.config.clicks import DECIMAL_ZEROS
from pipeline.cutoff import epoch_ms
from pipeline.digest import digest
from pipeline.logs.lines import file_name
from pipeline.logs.listing import File
from pipeline.logs.log import ClickLog
from pipeline.logs.partitions import Partition
from pipeline.models.days import DAY_MS
from pipeline.spark import from_arrow, query
from pipeline.workdir import Workdir
from pipeline.workdir.clicks_ahead import FoundClicks, Searched
from pipeline.workdir.erasures import Erasures
from pipeline.workdir.folder import CLOCK_TOLERANCE_SECONDS
from pipeline.workdir.surveys import Piece

_MOST_REMEMBERED = 10_000  # pieces


def _suffixes(integer_ids: bool) -> list[str]:
    """The endings to try on an id: 42.0 may have been erased before clicks.integer_ids made it 42."""
    return ["", *DECIMAL_ZEROS] if integer_ids else [""]


def without_erased(events: DataFrame, erasures: Erasures, start: int, *, integer_ids: bool) -> DataFrame:
    """Leave out erased users' events. Each has a user_id, and a time from the epoch millisecond `start` on."""
    spark = events.sparkSession
    for key, rows in erasures.after(start).by_key():
        erased = from_arrow(spark, rows)
        latest = pc.max(rows["erased_at"]).as_py()
        for suffix in _suffixes(integer_ids):
            tables = {"events": events, "erased": erased}
            events = query("without_erased", tables, key=key, suffix=suffix, latest=latest)
    for key, rows in _recorded_clicks_ahead(erasures, start).items():
        ahead = from_arrow(spark, rows)
        for suffix in _suffixes(integer_ids):
            events = query("without_clicks_ahead", {"events": events, "ahead": ahead}, key=key, suffix=suffix)
    return events


def _recorded_clicks_ahead(erasures: Erasures, start: int) -> dict[str, pa.Table]:
    by_key = defaultdict[str, list[tuple[str, int]]](list)
    for found in erasures.clicks_ahead.since(start):
        by_key[found.key] += found.clicks
    return {key: pa.table(list(zip(*clicks, strict=True)), ["user_hash", "time"]) for key, clicks in by_key.items()}


class _Suspect(NamedTuple):
    """A piece that has a row which is dated later than an erasure, and may be older."""

    partition: Partition
    marks: list[str]
    instants: list[int]  # of those erasures
    name: str


def record_clicks_ahead(workdir: Workdir, log: ClickLog, pieces: dict[Partition, list[Piece]]) -> None:
    """Search the log for clicks ahead, and record them. Mostly no piece is suspect, and the log is not read."""
    if workdir.erasures.instants:
        _Search(workdir, log).run(pieces)


class _Search:
    def __init__(self, workdir: Workdir, log: ClickLog) -> None:
        self._workdir, self._log = workdir, log
        self._instants = workdir.erasures.instants
        self._store = workdir.erasures.clicks_ahead
        self._key = digest("ahead", log.name, log.reading)
        noted = self._store.noted_files()
        self._files = [file for state in log.source.states.values() for file in _files_in(state)]
        self._arrivals = {file.mark: noted.get(file.mark, file.modified // 1_000_000) for file in self._files}
        # A day after an erasure, a row from the future is more likely that of a user who came back.
        may_be_recent = self._instants[-1] > epoch_ms(log.cutoff.instant) - 2 * DAY_MS
        now = workdir.folder.probe_clock() if may_be_recent else log.cutoff.instant.timestamp()
        self._recent = int(now * 1000) - DAY_MS
        self._future = int((now + CLOCK_TOLERANCE_SECONDS) * 1000)

    def run(self, pieces: dict[Partition, list[Piece]]) -> None:
        if not (suspects := list(self._suspects(pieces))):
            return
        searched = self._workdir.surveys.find(self._key, Searched)
        done = searched.pieces if searched and set(searched.found) <= set(self._store.names()) else []
        if suspects := [suspect for suspect in suspects if suspect.name not in done]:
            self._search(suspects)
            done = [*done, *(suspect.name for suspect in suspects if suspect.marks)][-_MOST_REMEMBERED:]
            self._workdir.surveys.save(self._key, Searched(pieces=done, found=self._store.names()))

    def _suspects(self, pieces: dict[Partition, list[Piece]]) -> Iterator[_Suspect]:
        for partition, own in pieces.items():
            for piece in own:
                latest = max((group.latest or 0 for group in piece.groups), default=0)
                since = [self._arrivals[mark] for mark in piece.marks if mark in self._arrivals]
                since = since or [self._arrivals[file.mark] for file in _files_in(self._log.source.states[partition])]
                if latest > self._future:
                    since.append(self._recent)
                first = bisect_left(self._instants, min(since, default=latest + 1))
                if instants := self._instants[first : bisect_right(self._instants, latest)]:
                    yield _Suspect(partition, piece.marks, instants, digest(partition, piece.marks, instants))

    def _search(self, suspects: list[_Suspect]) -> None:
        marks = frozenset(mark for suspect in suspects for mark in suspect.marks)
        # Also rows of an ignored modality, since their item may be relabelled.
        rows = self._log.unjudged_rows({suspect.partition for suspect in suspects}, marks)
        first = min(suspect.instants[0] for suspect in suspects)
        for key, erased in self._workdir.erasures.after(first - 1).by_key():
            if clicks := sorted(set(self._clicks_ahead(rows, key, erased, first))):
                self._store.add(FoundClicks(key=key, clicks=clicks))

    def _clicks_ahead(self, rows: DataFrame, key: str, erased: pa.Table, first: int) -> Iterator[tuple[str, int]]:
        tables = {"clicks": rows, "erased": from_arrow(self._log.spark, erased)}
        arrivals = {file.name: self._arrivals[file.mark] for file in self._files}
        for suffix in _suffixes(self._log.settings.integer_ids):
            for row in query("after_erasure", tables, key=key, suffix=suffix, first=first).collect():
                was_there = arrivals.get(file_name(row.file), row.erased_at + 1) <= row.erased_at
                is_recent = row.erased_at >= self._recent
                yield from ((row.user_hash, at) for at in row.times if was_there or (is_recent and at > self._future))


def _files_in(state: object) -> list[File]:
    """A partition's files. Empty for a table or a query whose files we cannot list."""
    return [file for file in state if isinstance(file, File)] if isinstance(state, list) else []
