"""DRN's transitions, from what the ledger says was served and the clicks that followed."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial, reduce
from itertools import groupby, starmap

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline import revisions
from pipeline.artefacts.catalog import artefact_name
from pipeline.artefacts.drafts import Draft
from pipeline.artefacts.manifests import Decisions, Transitions
from pipeline.artefacts.store import Artefacts
from pipeline.columns import to_matrix
from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.feed import Feed
from pipeline.lab.drn.adjuster import DrnAdjuster, Note
from pipeline.lab.drn.updates import Experience
from pipeline.round.allocation import members
from pipeline.round.plan import resolve_plan
from pipeline.round.round import Round
from pipeline.round.scores import score_users
from pipeline.sequences.window import survey_log
from pipeline.spark import query, write_parquet
from pipeline.split import NO_EXPERIMENT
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


def record(feed: Feed, cutoff: Cutoff, *, rehearsal: bool) -> Transitions | None:
    """Store the transitions of the day that `cutoff` ends. None if no one policy with DRN served half of it."""
    timeline = Timeline.of_days(feed.workdir.ledger, cutoff.day, cutoff, rehearsal=rehearsal)
    stretch = _longest_stretch(timeline, cutoff)
    pointer = next((one for one in stretch.pointers if _can_teach(feed, one)), None)
    if pointer is None or stretch.length < _SHORTEST_STRETCH:
        return None
    write = partial(_write, feed, cutoff, stretch, pointer)
    return feed.artefacts.build(Transitions, cutoff, _inputs(feed), write, rebuild=True)


def _write(feed: Feed, cutoff: Cutoff, stretch: _Stretch, pointer: Pointer, draft: Draft[Transitions]) -> Transitions:
    artefacts = feed.artefacts
    arms = _drn_arms(pointer)
    later = _build_decisions_at(feed, cutoff)
    clicks = survey_log(feed, cutoff).clicks_since(cutoff.day)
    with feed.spark("collect the transitions") as spark:

        def served(arm: ServedArm, note: Note) -> DataFrame:
            users = spark.read.parquet(artefacts.data.uri(artefacts.load(Decisions, note.decisions)))
            return members(users, pointer.experiment, arm.points).withColumn("explorer", F.lit(note.explore))

        tables = {"served": reduce(DataFrame.union, starmap(served, arms)), "clicks": clicks}
        tables["later"] = spark.read.parquet(artefacts.data.uri(later))
        start, end = epoch_ms(stretch.start), epoch_ms(stretch.start + stretch.length)
        chance = _SAMPLE_SIZE / sum(arm.users for arm, _ in arms)
        write_parquet(query("transitions", tables, start=start, end=end, chance=chance), draft.uri)
    _, note = arms[0]
    return draft.manifest(version=pointer.version, network=note.network)


def recall(feed: Feed, days: list[date]) -> list[Experience]:
    artefacts = feed.artefacts
    names = (artefact_name(Cutoff.after(day, feed.settings.timezone), _inputs(feed)) for day in days)
    found = (artefacts.manifest_or_none(Transitions, name) for name in names)
    whole = (artefacts.verify_and_purge(day) for day in found if day)
    return [_read(artefacts, day) for day in whole if day.users]


def _build_decisions_at(feed: Feed, cutoff: Cutoff) -> Decisions:
    """Decide at the day's end, which gives the state that each user was in by then."""
    plan = resolve_plan(feed, experiment=NO_EXPERIMENT)  # `feed` has an arm's settings already
    scores = score_users(feed, plan, Round(feed).sequences(cutoff))
    return DrnAdjuster(feed).adjust(scores)


def _read(artefacts: Artefacts, day: Transitions) -> Experience:
    rows = artefacts.data.dataset(day).to_table().sort_by("user_id")
    columns = (rows[name] for name in Experience._fields)
    arrays = (to_matrix(one, len(one[0])) if pa.types.is_list(one.type) else one.to_numpy() for one in columns)
    return Experience(*arrays)


def _inputs(feed: Feed) -> list[object]:
    return [feed.settings.slots, *revisions.in_name(revisions.DECISIONS)]


def _longest_stretch(timeline: Timeline, cutoff: Cutoff) -> _Stretch:
    midnight = cutoff.start_of(cutoff.day)

    def policy(pointer: Pointer | None) -> object:
        # Yesterday's decisions were made for another state, so a stale round teaches nothing.
        if pointer is None or pointer.cutoff < midnight:
            return None
        return pointer.experiment, [(arm.points, note.network) for arm, note in _drn_arms(pointer)]

    start = midnight
    stretches = []
    for key, run in groupby(timeline.hours_live(cutoff.day), lambda live: policy(live[0])):
        pointers, hours = zip(*run, strict=True)
        stretches.append(_Stretch(list(pointers) if key else [], start, timedelta(hours=sum(hours))))
        start += stretches[-1].length
    return max(stretches, key=lambda stretch: stretch.length)


def _can_teach(feed: Feed, pointer: Pointer) -> bool:
    arms = _drn_arms(pointer)
    retained = all(feed.artefacts.find(Decisions, note.decisions) for _, note in arms)
    return bool(arms) and retained and pointer.slots == feed.settings.slots


def _drn_arms(pointer: Pointer) -> list[tuple[ServedArm, Note]]:
    return [(arm, note) for arm in pointer.arms if arm.users and (note := Note.of(arm))]
