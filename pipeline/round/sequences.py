"""The first stage: a snapshot of each user's latest clicks, merged from an earlier one if there is any."""

from pipeline import revisions
from pipeline.cutoff import Cutoff
from pipeline.digest import digest
from pipeline.feed import Feed
from pipeline.logs.changes import Changes
from pipeline.logs.ids import DECIMAL, refuse_two_spellings
from pipeline.logs.latest import latest_clicks
from pipeline.logs.survey import Survey
from pipeline.logs.window import survey_day
from pipeline.models.presets import SEQUENCE_LENGTH
from pipeline.round.merging import merged_sequences
from pipeline.round.report import finish_stage
from pipeline.spark import write_parquet
from pipeline.workdir.artefacts import Artefacts
from pipeline.workdir.manifests import Sequences
from pipeline.workdir.tables import read_table
from pipeline.workdir.tickets import take_ticket


def build_sequences(feed: Feed, cutoff: Cutoff, *, allow_empty_day: bool = False, rebuild: bool = False) -> Sequences:
    artefacts, ticket = feed.workdir.artefacts, take_ticket()
    survey = survey_day(feed, cutoff, allow_empty_day=allow_empty_day, rescan=rebuild)
    snapshot = None if rebuild else artefacts.reusable(Sequences, snapshot_name(survey))
    if snapshot is None:
        base = None if rebuild else _base_for(feed, survey)
        with feed.spark("build the sequences"):
            snapshot = artefacts.commit(_write_snapshot(artefacts, survey, base))
    return finish_stage(feed, snapshot, ticket)


def snapshot_name(survey: Survey) -> str:
    inputs = survey.log.reading, SEQUENCE_LENGTH, survey.fingerprints, revisions.VOLUMES
    return f"{survey.log.cutoff.label}-{digest(*inputs)}"


def _base_for(feed: Feed, survey: Survey) -> Sequences | None:
    """A refresh builds yesterday's snapshot if there is none, so that each of today's can be a delta."""
    base, cutoff = _find_base(feed.workdir.artefacts, survey), survey.log.cutoff
    yesterday = cutoff.last_whole_day
    has_clicks = yesterday in survey.days and survey.days[yesterday].clicks
    if cutoff.ends_day or not has_clicks or (base and base.day >= yesterday):
        return base
    build_sequences(feed, Cutoff.after(yesterday, feed.settings.timezone))
    return _find_base(feed.workdir.artefacts, survey)


def _find_base(artefacts: Artefacts, survey: Survey) -> Sequences | None:
    """The latest snapshot that covers the start of the window: of whole days or, for a refresh, of earlier today."""
    log, cutoff = survey.log, survey.log.cutoff

    def fits(base: Sequences) -> bool:
        is_in_line = base.ends_day or (base.day == cutoff.day and not cutoff.ends_day)
        covers = base.reading == log.reading and str(log.days[0]) in base.fingerprints
        return is_in_line and covers and Changes(survey, base).spare_work

    if cutoff.ends_day:
        return artefacts.latest_reusable(Sequences, fits, before=f"{cutoff.label}~")
    return artefacts.base_for_delta(Sequences, snapshot_name(survey), fits)


def _write_snapshot(artefacts: Artefacts, survey: Survey, base: Sequences | None) -> Sequences:
    log = survey.log
    below = None if log.cutoff.ends_day else base
    attempt = artefacts.begin(Sequences, snapshot_name(survey), log.cutoff, started=survey.started, over=below)
    if base:
        with merged_sequences(artefacts, survey, base, as_delta=below is not None) as sequences:
            write_parquet(sequences, artefacts.data_uri(attempt))
    else:
        write_parquet(latest_clicks(survey, log.days[0], SEQUENCE_LENGTH), artefacts.data_uri(attempt))
    snapshot = Sequences(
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
    if survey.odd_ids[DECIMAL]:  # here, where it takes no scan of the whole window
        refuse_two_spellings(log.name, read_table(log.spark, artefacts, snapshot))
    return snapshot
