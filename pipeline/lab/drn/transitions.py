"""DRN's transitions, from the record of what was served and the clicks that followed."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import reduce
from itertools import groupby

import pyarrow as pa
import pyarrow.dataset as ds
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.columns import to_matrix
from pipeline.config import Settings
from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.experiments.timeline import Timeline
from pipeline.feed import open_spark
from pipeline.lab.drn.updates import Transitions
from pipeline.logs.window import survey_log
from pipeline.publishing.control import Pointer
from pipeline.round import stages
from pipeline.round.allocation import members
from pipeline.spark import query, write_parquet
from pipeline.workdir import Artefact, Json, Workdir, digest

_SAMPLE_SIZE = 100_000  # a day, so that the replay memory fits on the driver
_SHORTEST_STRETCH = timedelta(hours=12)


@dataclass(frozen=True)
class _Stretch:
    """A time in which each user kept their arm, network and luck, however many rounds went live."""

    pointers: list[Pointer]
    start: datetime
    length: timedelta


def record(settings: Settings, cutoff: Cutoff, *, rehearsal: bool) -> Artefact | None:
    """Store the transitions of the day that `cutoff` ends. None if no one policy with DRN served half of it."""
    workdir = Workdir(settings.workdir)
    stretch = _longest_stretch(Timeline(workdir.swaps(), cutoff.zone, rehearsal=rehearsal), cutoff)
    pointer = next((one for one in stretch.pointers if _can_teach(settings, one)), None)
    if pointer is None or stretch.length < _SHORTEST_STRETCH:
        return None
    scores = workdir.open("scores", stages.scores(settings, stages.sequences(settings, cutoff)))
    later, arms = stages.decisions(settings, scores, stages.drn_network(settings)), _drn_arms(pointer)
    attempt = workdir.new_attempt("transitions", _name(settings, cutoff), **cutoff.facts)
    clicks = survey_log(settings, workdir, cutoff).clicks_since(cutoff.day)
    with open_spark(settings, "collect the transitions") as spark:

        def served(arm: Json) -> DataFrame:
            users = spark.read.parquet(workdir.data_uri(workdir.open("decisions", arm["drn"]["decisions"])))
            return members(users, pointer["experiment"], arm["points"]).withColumn(
                "explorer", F.lit(arm["drn"]["explore"])
            )

        transitions = query(
            "transitions",
            {
                "served": reduce(DataFrame.union, map(served, arms)),
                "clicks": clicks,
                "later": spark.read.parquet(workdir.data_uri(later)),
            },
            start=epoch_ms(stretch.start),
            end=epoch_ms(stretch.start + stretch.length),
            chance=_SAMPLE_SIZE / sum(arm["users"] for arm in arms),
        )
        write_parquet(transitions, workdir.data_uri(attempt))
    facts = {"version": pointer["version"], "network": arms[0]["drn"]["network"]}
    return workdir.commit(attempt, users=workdir.count_rows(attempt), **facts)


def recall(settings: Settings, days: list[date]) -> list[Transitions]:
    workdir = Workdir(settings.workdir)
    found = (workdir.find("transitions", _name(settings, Cutoff.after(day, settings.timezone))) for day in days)
    return [_read(workdir, day) for day in found if day and day["users"]]


def _read(workdir: Workdir, day: Artefact) -> Transitions:
    rows = ds.dataset(workdir.data_files(day), filesystem=workdir.files).to_table().sort_by("user_id")
    columns = (rows[name] for name in Transitions._fields)
    return Transitions(
        *(to_matrix(one, len(one[0])) if pa.types.is_list(one.type) else one.to_numpy() for one in columns)
    )


def _name(settings: Settings, cutoff: Cutoff) -> str:
    return f"{cutoff.label}-{digest(settings.slots)}"


def _longest_stretch(timeline: Timeline, cutoff: Cutoff) -> _Stretch:
    midnight = cutoff.start_of(cutoff.day)

    def policy(pointer: Pointer | None) -> object:
        # Yesterday's decisions were made for another state, so a stale round teaches nothing.
        if pointer is None or datetime.fromisoformat(pointer["cutoff"]) < midnight:
            return None
        return pointer["experiment"], [(arm["points"], arm["drn"]["network"]) for arm in _drn_arms(pointer)]

    start, stretches = midnight, []
    for key, run in groupby(timeline.hours_live(cutoff.day), lambda live: policy(live[0])):
        pointers, hours = zip(*run, strict=True)
        stretches.append(_Stretch(list(pointers) if key else [], start, timedelta(hours=sum(hours))))
        start += stretches[-1].length
    return max(stretches, key=lambda stretch: stretch.length)


def _can_teach(settings: Settings, pointer: Pointer) -> bool:
    workdir, arms = Workdir(settings.workdir), _drn_arms(pointer)
    retained = all(workdir.find(*arm["drn"]["decisions"].split("/")) for arm in arms)
    return bool(arms) and retained and pointer["slots"] == settings.slots


def _drn_arms(pointer: Pointer) -> list[Json]:
    return [arm for arm in pointer["arms"] if "drn" in arm and arm["users"]]
