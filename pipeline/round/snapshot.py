"""A snapshot: each user's latest clicks at a cutoff, merged from an earlier snapshot where that gives the same."""

from datetime import date

from pyspark.sql import DataFrame

from pipeline.cutoff import DAY, epoch_ms
from pipeline.logs.survey import Survey
from pipeline.models.presets import SEQUENCE_LENGTH
from pipeline.spark import query, write_parquet
from pipeline.workdir import Artefact, Workdir, digest


def snapshot_name(survey: Survey) -> str:
    return f"{survey.log.cutoff.label}-{digest(survey.log.reading, SEQUENCE_LENGTH, survey.fingerprints)}"


def build_snapshot(survey: Survey, workdir: Workdir, *, from_scratch: bool = False) -> Artefact:
    """Columns: user_id, and the parallel arrays token, time (epoch ms), duration and row_hash, oldest first."""
    log = survey.log
    base = None if from_scratch else find_base(survey, workdir)
    since = log.days[0] if base is None else date.fromisoformat(base["day"]) + DAY
    sequences = latest_clicks(survey, since, SEQUENCE_LENGTH)
    if base is not None:
        tables = {"earlier": log.spark.read.parquet(workdir.data_uri(base)), "later": sequences}
        start = epoch_ms(log.cutoff.start_of(log.days[0]))
        sequences = query("merge_sequences", tables, start=start, length=SEQUENCE_LENGTH)
    attempt = workdir.new_attempt("sequences", snapshot_name(survey), started=survey.started)
    write_parquet(sequences, workdir.data_uri(attempt))
    return workdir.commit(
        attempt,
        **log.cutoff.facts,
        reading=log.reading,
        tokens=log.tokens,
        fingerprints=survey.fingerprints,
        volumes=survey.volumes,
        merged_from=base and base.name,
        users=workdir.count_rows(attempt),
        rows=survey.clicks,
        rejects=survey.rejects,
    )


def latest_clicks(survey: Survey, since: date, length: int) -> DataFrame:
    return query("latest_clicks", {"clicks": survey.clicks_since(since)}, length=length)


def find_base(survey: Survey, workdir: Workdir) -> Artefact | None:
    """The latest snapshot of whole days that covers the start of the window and still agrees with the log.

    One that disagrees cannot be patched: a deleted click needs the 211th, which the snapshot lacks.
    """
    fingerprints, first_day = survey.fingerprints, str(survey.log.days[0])

    def fits(base: Artefact) -> bool:
        earlier = base["fingerprints"]
        covers = base["ends_day"] and base["reading"] == survey.log.reading and first_day in earlier
        return covers and all(fingerprints[day] == earlier[day] for day in fingerprints.keys() & earlier.keys())

    return workdir.latest("sequences", fits, before=survey.log.cutoff.label)
