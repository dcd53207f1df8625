"""The first stage: a snapshot of each user's latest clicks, merged from an earlier one where that gives the same."""

from datetime import date

from pyspark.sql import DataFrame

from pipeline.cutoff import DAY, Cutoff, epoch_ms
from pipeline.digest import digest
from pipeline.feed import Feed
from pipeline.logs.ids import DECIMAL, refuse_two_spellings
from pipeline.logs.survey import Survey
from pipeline.logs.window import survey_day
from pipeline.models.presets import SEQUENCE_LENGTH
from pipeline.round.report import finish_stage
from pipeline.spark import query, write_parquet
from pipeline.workdir.artefacts import Artefacts
from pipeline.workdir.manifests import Sequences
from pipeline.workdir.tickets import take_ticket


def build_sequences(feed: Feed, cutoff: Cutoff, *, allow_empty_day: bool = False, rebuild: bool = False) -> Sequences:
    artefacts, ticket = feed.workdir.artefacts, take_ticket()
    survey = survey_day(feed, cutoff, allow_empty_day=allow_empty_day, rescan=rebuild)
    snapshot = None if rebuild else artefacts.reusable(Sequences, snapshot_name(survey))
    if snapshot is None:
        if not cutoff.ends_day:
            _prepare_base(feed, survey)
        base = None if rebuild else _find_base(artefacts, survey)
        with feed.spark("build the sequences"):
            snapshot = artefacts.commit(_write_snapshot(artefacts, survey, base))
    return finish_stage(feed, snapshot, ticket)


def snapshot_name(survey: Survey) -> str:
    return f"{survey.log.cutoff.label}-{digest(survey.log.reading, SEQUENCE_LENGTH, survey.fingerprints)}"


def latest_clicks(survey: Survey, since: date, length: int) -> DataFrame:
    return query("latest_clicks", {"clicks": survey.clicks_since(since)}, length=length)


def _prepare_base(feed: Feed, survey: Survey) -> None:
    """Build yesterday's snapshot once, so that each of today's refreshes merges only today's clicks."""
    yesterday, base = survey.log.cutoff.last_whole_day, _find_base(feed.workdir.artefacts, survey)
    has_clicks = yesterday in survey.days and survey.days[yesterday].clicks
    is_built = base is not None and base.day == yesterday
    if has_clicks and not is_built:
        build_sequences(feed, Cutoff.after(yesterday, feed.settings.timezone))


def _find_base(artefacts: Artefacts, survey: Survey) -> Sequences | None:
    """The latest snapshot of whole days that covers the start of the window and still agrees with the log.

    One that disagrees cannot be patched: a deleted click needs the 211th, which the snapshot lacks.
    """
    fingerprints, first_day = survey.fingerprints, str(survey.log.days[0])

    def fits(base: Sequences) -> bool:
        covers = base.ends_day and base.reading == survey.log.reading and first_day in base.fingerprints
        common_days = fingerprints.keys() & base.fingerprints.keys()
        return covers and all(fingerprints[day] == base.fingerprints[day] for day in common_days)

    return artefacts.latest_reusable(Sequences, fits, before=survey.log.cutoff.label)


def _write_snapshot(artefacts: Artefacts, survey: Survey, base: Sequences | None) -> Sequences:
    log = survey.log
    sequences = latest_clicks(survey, base.day + DAY if base else log.days[0], SEQUENCE_LENGTH)
    if base:
        tables = {"earlier": log.spark.read.parquet(artefacts.data_uri(base)), "later": sequences}
        start = epoch_ms(log.cutoff.start_of(log.days[0]))
        sequences = query("merge_sequences", tables, start=start, length=SEQUENCE_LENGTH)
    attempt = artefacts.begin(Sequences, snapshot_name(survey), log.cutoff, started=survey.started)
    write_parquet(sequences, artefacts.data_uri(attempt))
    if survey.odd_ids[DECIMAL]:  # here, where it takes no scan of the whole window
        refuse_two_spellings(log.name, log.spark.read.parquet(artefacts.data_uri(attempt)))
    return Sequences(
        **attempt.finish(),
        users=artefacts.count_rows(attempt),
        reading=log.reading,
        tokens=log.tokens,
        fingerprints=survey.fingerprints,
        volumes=survey.volumes,
        merged_from=base.name if base else None,
        rows=survey.clicks,
        rejects=survey.left_out,
    )
