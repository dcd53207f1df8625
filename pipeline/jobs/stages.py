"""The stages that build a round. Each takes the last one's reference, skips finished work and returns its own."""

import logging
import time
from dataclasses import asdict

from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.jobs.bundles import current_bundle
from pipeline.jobs.resources import open_spark
from pipeline.quota.allocation import allocate
from pipeline.quota.policy import Policy, folding
from pipeline.quota.rounding import quantise
from pipeline.scoring.scores import score_snapshot, scoring_key
from pipeline.sequences.log import ClickLog
from pipeline.sequences.snapshot import build_snapshot, snapshot_name
from pipeline.sequences.survey import Survey
from pipeline.spark import query
from pipeline.store.buckets import BUCKETS_PER_PART
from pipeline.store.keys import bucket_count
from pipeline.workdir import Artefact, Workdir, digest

_log = logging.getLogger(__name__)


def take_ticket() -> int:
    """Orders attempts at one cutoff: the one that read its inputs later wins."""
    return time.time_ns() // 1000


def survey_log(settings: Settings, cutoff: Cutoff) -> Survey:
    with open_spark(settings, "read the click log") as spark:
        first_day = cutoff.window(settings.clicks.lookback_days)[0]
        survey = Survey(ClickLog(spark, settings.clicks, settings.tokens, first_day, cutoff), Workdir(settings.workdir))
        survey.refuse_bad_rows()
    if not survey.clicks:
        raise InputError(
            f"{survey.log.source} has no clicks from {first_day} to {cutoff.day} in {cutoff.zone}. "
            "Check the day, the timezone and clicks.lookback_days."
        )
    if survey.rejects:
        _log.warning("Skipping bad rows: %s", ", ".join(f"{count:,} {why}" for why, count in survey.rejects.items()))
    return survey


def sequences(settings: Settings, cutoff: Cutoff, *, allow_empty_day: bool = False, rebuild: bool = False) -> str:
    """Each user's latest clicks before `cutoff`."""
    workdir, ticket = Workdir(settings.workdir), take_ticket()
    survey = survey_log(settings, cutoff)
    if cutoff.ends_day and not allow_empty_day:
        survey.refuse_empty_day()
    snapshot = None if rebuild else workdir.find("sequences", snapshot_name(survey))
    if snapshot is None:
        with open_spark(settings, "build the sequences"):
            snapshot = build_snapshot(survey, workdir, from_scratch=rebuild)
    return _done(workdir, snapshot, ticket)


def scores(settings: Settings, ref: str, *, rebuild: bool = False) -> str:
    """The current bundle's token probabilities for each sequence."""
    workdir = Workdir(settings.workdir)
    snapshot = workdir.open("sequences", ref)
    ticket, bundle = workdir.ticket(snapshot), current_bundle(settings)
    name = _name_after(snapshot, scoring_key(bundle, settings.model))
    scored = None if rebuild else workdir.find("scores", name)
    if scored is None:
        attempt = _attempt_after(workdir, snapshot, "scores", name)
        with open_spark(settings, "score the sequences") as spark:
            scored = score_snapshot(spark, workdir, snapshot, bundle, settings.model, attempt, from_scratch=rebuild)
    return _done(workdir, scored, ticket)


def quotas(settings: Settings, ref: str, *, rebuild: bool = False) -> str:
    """Each user's shares and counts."""
    workdir = Workdir(settings.workdir)
    scored = workdir.open("scores", ref)
    ticket, slots = workdir.ticket(scored), settings.slots
    policy = Policy(folding(scored["tokens"], settings.modalities), settings.quota.rules(slots))
    name = _name_after(scored, slots, policy.folding.tolist(), asdict(policy.rules))
    allocated = None if rebuild else workdir.find("quotas", name)
    if allocated is None:
        attempt = _attempt_after(workdir, scored, "quotas", name)
        layout = {"buckets": bucket_count(scored["users"]), "buckets_per_part": BUCKETS_PER_PART}
        with open_spark(settings, "allocate the quotas") as spark:
            users = allocate(spark.read.parquet(workdir.data_uri(scored)), policy)
            query("bucketed_quotas", {"quotas": users}, **layout).write.partitionBy("part").parquet(
                workdir.data_uri(attempt)
            )
            means = query("mean_shares", {"quotas": spark.read.parquet(workdir.data_uri(attempt))}).collect()
        fallback = quantise([slot.share for slot in means])
        arm = {"name": "default", "bundle": scored["bundle"], **asdict(policy.rules), "fallback": fallback}
        allocated = workdir.commit(attempt, users=workdir.count_rows(attempt), slots=slots, arms=[arm], **layout)
    return _done(workdir, allocated, ticket)


def _name_after(source: Artefact, *inputs: object) -> str:
    return f"{source.name.partition('-')[0]}-{digest(source.name, *inputs)}"


def _attempt_after(workdir: Workdir, source: Artefact, kind: str, name: str) -> Artefact:
    return workdir.new_attempt(kind, name, source=source.name, cutoff=source["cutoff"], day=source["day"])


def _done(workdir: Workdir, artefact: Artefact, ticket: int) -> str:
    workdir.stamp(artefact, ticket)
    _log.info("%s: %s users", artefact.ref, f"{artefact['users']:,}")
    return artefact.ref
