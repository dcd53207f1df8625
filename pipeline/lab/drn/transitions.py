"""DRN's transitions, from what the ledger says was served and the clicks that followed."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import reduce
from itertools import groupby, starmap

import pyarrow as pa
import pyarrow.dataset as ds
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline import revisions
from pipeline.columns import to_matrix
from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.digest import digest
from pipeline.feed import Feed
from pipeline.lab.drn.adjuster import DrnAdjuster, Note
from pipeline.lab.drn.updates import Transitions
from pipeline.logs.window import survey_log
from pipeline.round.allocation import members
from pipeline.round.report import finish_stage
from pipeline.round.scores import score_with
from pipeline.round.sequences import build_sequences
from pipeline.scoring.bundles import current_bundle
from pipeline.spark import query, write_parquet
from pipeline.workdir import manifests
from pipeline.workdir.artefacts import Artefacts
from pipeline.workdir.pointer import Pointer, ServedArm
from pipeline.workdir.timeline import Timeline

_SAMPLE_SIZE = 100_000  # a day, so that the replay memory fits on the driver
_SHORTEST_STRETCH = timedelta(hours=12)


@dataclass(frozen=True)
class _Stretch:
    """A time in which each user kept their arm, network and luck, however many rounds went live."""

    pointers: list[Pointer]
    start: datetime
    length: timedelta


def record(feed: Feed, cutoff: Cutoff, *, rehearsal: bool) -> manifests.Transitions | None:
    """Store the transitions of the day that `cutoff` ends. None if no one policy with DRN served half of it."""
    artefacts = feed.workdir.artefacts
    ledger = feed.workdir.ledger
    swaps = ledger.readable_swaps() if rehearsal else ledger.swaps_during(cutoff.start_of(cutoff.day), cutoff.instant)
    stretch = _longest_stretch(Timeline(swaps, cutoff.zone, rehearsal=rehearsal), cutoff)
    pointer = next((one for one in stretch.pointers if _can_teach(feed, one)), None)
    if pointer is None or stretch.length < _SHORTEST_STRETCH:
        return None
    later, arms = _decisions_at(feed, cutoff), _drn_arms(pointer)
    attempt = artefacts.begin(manifests.Transitions, _name(feed, cutoff), cutoff)
    clicks = survey_log(feed, cutoff).clicks_since(cutoff.day)
    with feed.spark("collect the transitions") as spark:

        def served(arm: ServedArm, note: Note) -> DataFrame:
            users = spark.read.parquet(artefacts.data_uri(artefacts.open(manifests.Decisions, note.decisions)))
            return members(users, pointer.experiment, arm.points).withColumn("explorer", F.lit(note.explore))

        transitions = query(
            "transitions",
            {
                "served": reduce(DataFrame.union, starmap(served, arms)),
                "clicks": clicks,
                "later": spark.read.parquet(artefacts.data_uri(later)),
            },
            start=epoch_ms(stretch.start),
            end=epoch_ms(stretch.start + stretch.length),
            chance=_SAMPLE_SIZE / sum(arm.users for arm, _ in arms),
        )
        write_parquet(transitions, artefacts.data_uri(attempt))
    users, (_, note) = artefacts.count_rows(attempt), arms[0]
    return artefacts.commit(
        manifests.Transitions(**attempt.finish(), users=users, version=pointer.version, network=note.network)
    )


def recall(feed: Feed, days: list[date]) -> list[Transitions]:
    artefacts = feed.workdir.artefacts
    cutoffs = (Cutoff.after(day, feed.settings.timezone) for day in days)
    found = (artefacts.peek(manifests.Transitions, _name(feed, cutoff)) for cutoff in cutoffs)
    whole = (artefacts.checked(day) for day in found if day)
    return [_read(artefacts, day) for day in whole if day.users]


def _decisions_at(feed: Feed, cutoff: Cutoff) -> manifests.Decisions:
    """For the state that each user was in when the day ended."""
    sequences = build_sequences(feed, cutoff)
    scores = score_with(feed, sequences, current_bundle(feed), feed.settings.model)
    finish_stage(feed, scores, feed.workdir.tickets.of(sequences))
    return DrnAdjuster(feed).adjust(scores)


def _read(artefacts: Artefacts, day: manifests.Transitions) -> Transitions:
    rows = ds.dataset(artefacts.data_files(day), filesystem=artefacts.files).to_table().sort_by("user_id")
    columns = (rows[name] for name in Transitions._fields)
    return Transitions(
        *(to_matrix(one, len(one[0])) if pa.types.is_list(one.type) else one.to_numpy() for one in columns)
    )


def _name(feed: Feed, cutoff: Cutoff) -> str:
    return f"{cutoff.label}-{digest(feed.settings.slots, *revisions.in_name(revisions.DECISIONS))}"


def _longest_stretch(timeline: Timeline, cutoff: Cutoff) -> _Stretch:
    midnight = cutoff.start_of(cutoff.day)

    def policy(pointer: Pointer | None) -> object:
        # Yesterday's decisions were made for another state, so a stale round teaches nothing.
        if pointer is None or pointer.cutoff < midnight:
            return None
        return pointer.experiment, [(arm.points, note.network) for arm, note in _drn_arms(pointer)]

    start, stretches = midnight, []
    for key, run in groupby(timeline.hours_live(cutoff.day), lambda live: policy(live[0])):
        pointers, hours = zip(*run, strict=True)
        stretches.append(_Stretch(list(pointers) if key else [], start, timedelta(hours=sum(hours))))
        start += stretches[-1].length
    return max(stretches, key=lambda stretch: stretch.length)


def _can_teach(feed: Feed, pointer: Pointer) -> bool:
    arms = _drn_arms(pointer)
    retained = all(feed.workdir.artefacts.find(manifests.Decisions, note.decisions) for _, note in arms)
    return bool(arms) and retained and pointer.slots == feed.settings.slots


def _drn_arms(pointer: Pointer) -> list[tuple[ServedArm, Note]]:
    return [(arm, note) for arm in pointer.arms if arm.users and (note := Note.of(arm))]
