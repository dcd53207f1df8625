"""Sets each day's probes against the log, in Spark."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial, reduce
from itertools import dropwhile, takewhile

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from feedquota_client.rounding import WHOLE
from pipeline.artefacts.manifests import Quotas
from pipeline.artefacts.tables import read_table
from pipeline.columns import to_matrix
from pipeline.cutoff import DAY, Cutoff, days_between
from pipeline.feed import Feed
from pipeline.probes.sums import USUAL_DAYS, named, sum_by_move
from pipeline.sequences.survey import Survey
from pipeline.sequences.window import survey_log
from pipeline.spark import query, to_arrow
from pipeline.workdir.pointer import ServedArm
from pipeline.workdir.probe_days import FIGURES, ProbeDay
from pipeline.workdir.timeline import Span, Timeline

_DID = ("clicks", "seconds", "usual_clicks", "usual_seconds")

_Arms = Mapping[tuple[int, int], ServedArm]  # by the number of the day and of the arm


@dataclass(frozen=True)
class _Probing:
    """The part of a day in which its probes were live."""

    first: Quotas  # whose pages decide who could be probed. Those of a refresh follow from the day's own clicks
    start: float
    end: float


def measure_days(feed: Feed, days: list[date], *, rehearsal: bool) -> tuple[list[ProbeDay], dict[date, str]]:
    """The days that can be judged, and why each other one cannot. A day is stored, to outlive its version."""
    settings, workdir = feed.settings, feed.workdir
    timeline = Timeline.of_days(workdir.ledger, days[0], Cutoff.after(days[-1], settings.timezone), rehearsal=rehearsal)
    probings, found, left_out = {}, {}, {}
    for day in days:
        if not (spans := _with_probes(timeline.spans(day), day)):
            left_out[day] = "no probes were live"
        elif spans[0].pointer and (first := feed.artefacts.load_if_valid(Quotas, spans[0].pointer.version)):
            probings[day] = _Probing(first, spans[0].start, spans[-1].end)
        elif stored := workdir.probe_days.find(day, rehearsal=rehearsal):
            found[day] = stored
        else:
            left_out[day] = "the workdir no longer has the version, and the day was never scored"
    if probings:
        span = (max(probings) - min(probings)).days + 1 + USUAL_DAYS
        survey = survey_log(feed, Cutoff.after(max(probings), settings.timezone), days=span)
        left_out |= {day: "the log has no clicks" for day in probings if not survey.days[day].clicks}
        for one in _measure(feed, survey, {day: one for day, one in probings.items() if day not in left_out}):
            workdir.probe_days.save(one, rehearsal=rehearsal)
            found[one.day] = one
    return [found[day] for day in sorted(found)], left_out


def _with_probes(spans: list[Span], day: date) -> list[Span]:
    def has_them(span: Span) -> bool:
        return span.pointer is not None and any(arm.probes == day for arm in span.pointer.arms)

    return list(takewhile(has_them, dropwhile(lambda span: not has_them(span), spans)))


def _measure(feed: Feed, survey: Survey, probings: dict[date, _Probing]) -> Iterator[ProbeDay]:
    if not probings:
        return
    days = days_between(min(probings) - DAY * USUAL_DAYS, max(probings))
    arms = {
        (days.index(day), number): arm
        for day, probing in probings.items()
        for number, arm in enumerate(probing.first.arms)
        if arm.probes
    }
    with feed.spark("measure the probes"):
        users = _outcomes(feed, survey, days, probings)
        cells = users.mapInArrow(partial(_sum_cells, arms), "day INT, arm INT, cell INT, sum DOUBLE")
        totals = to_arrow(cells.groupBy("day", "arm", "cell").agg(F.sum("sum").alias("sum")).sort("cell")).to_pandas()
    for day, probing in probings.items():
        slots, moves, places, users_with_probes = probing.first.slots, [], [], []
        for number, own in totals[totals.day == days.index(day)].groupby("arm"):
            arm = probing.first.arms[number]
            sums = own["sum"].to_numpy().reshape(-1, 2, len(FIGURES), len(FIGURES))
            moves += named(sums, probing.first.policies[arm.name].quota.aim, slots)
            places.append(np.array(arm.served) * arm.page_size / WHOLE)
            users_with_probes.append(arm.users)
        page = dict(zip(slots, np.average(places, 0, users_with_probes).tolist(), strict=True)) if places else {}
        yield ProbeDay(day=day, places=page, moves=moves)


def _outcomes(feed: Feed, survey: Survey, days: list[date], probings: dict[date, _Probing]) -> DataFrame:
    versions = (
        read_table(survey.log.spark, feed.artefacts, one.first).withColumn("day", F.lit(days.index(day)))
        for day, one in probings.items()
    )
    tables = {"clicks": survey.clicks_since(days[0]), "versions": reduce(DataFrame.unionByName, versions)}
    starts = [1000.0 * probings[day].start if day in probings else 0.0 for day in days]
    ends = [1000.0 * probings[day].end if day in probings else 0.0 for day in days]
    means, caps = survey.durations(days[-1]).in_order(survey.log.tokens)
    parameters = {"starts": starts, "ends": ends, "means": means, "caps": caps}
    return query("probe_outcomes", tables, first_day=days[0], usual_days=USUAL_DAYS, **parameters)


def _sum_cells(arms: _Arms, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    totals: dict[tuple[int, int], np.ndarray] = {}
    for batch in batches:
        days, numbers = batch["day"].to_numpy(), batch["arm"].to_numpy()
        for (day, number), arm in arms.items():
            if users := batch.filter((days == day) & (numbers == number)):
                shares = to_matrix(users["shares"], len(arm.fallback))
                did = np.column_stack([users[name].to_numpy() for name in _DID])
                sums = sum_by_move(shares, users["probe"].to_numpy(), did, arm.rules, arm.rounding)
                totals[day, number] = totals.get((day, number), 0) + sums.ravel()
    for (day, number), sums in totals.items():
        cell = np.arange(len(sums), dtype=np.int32)
        columns = {"day": np.full_like(cell, day), "arm": np.full_like(cell, number), "cell": cell, "sum": sums}
        yield pa.record_batch(columns)
