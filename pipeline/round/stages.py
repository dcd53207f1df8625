"""The stages that build a round. Each takes the last one's reference, skips finished work and returns its own."""

import logging
import pkgutil
import time
from dataclasses import replace

from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.feed import open_spark
from pipeline.logs.survey import Survey
from pipeline.logs.window import survey_day
from pipeline.models.bundle import Bundle
from pipeline.round.allocation import Arm, write_quotas
from pipeline.round.snapshot import build_snapshot, find_base, snapshot_name
from pipeline.scoring.bundles import current_bundle, fitting_bundle
from pipeline.scoring.in_spark import score_snapshot, scoring_key
from pipeline.split import NO_EXPERIMENT, Experiment
from pipeline.workdir import Artefact, Workdir, digest

_log = logging.getLogger(__name__)


def take_ticket() -> int:
    """Orders attempts at one cutoff: the one that read its inputs later wins."""
    return time.time_ns() // 1000


def sequences(settings: Settings, cutoff: Cutoff, *, allow_empty_day: bool = False, rebuild: bool = False) -> str:
    """Each user's latest clicks before `cutoff`."""
    workdir, ticket = Workdir(settings.workdir), take_ticket()
    survey = survey_day(settings, workdir, cutoff, allow_empty_day=allow_empty_day, rescan=rebuild)
    snapshot = None if rebuild else workdir.find("sequences", snapshot_name(survey))
    if snapshot is None:
        if not cutoff.ends_day:
            _prepare_base(settings, workdir, survey)
        with open_spark(settings, "build the sequences"):
            snapshot = build_snapshot(survey, workdir, from_scratch=rebuild)
    return _done(workdir, snapshot, ticket)


def _prepare_base(settings: Settings, workdir: Workdir, survey: Survey) -> None:
    """Build yesterday's snapshot once, so that each of today's refreshes merges only today's clicks."""
    yesterday, base = survey.log.cutoff.last_whole_day, find_base(survey, workdir)
    if yesterday in survey.days and survey.days[yesterday].clicks and not (base and base["day"] == str(yesterday)):
        sequences(settings, Cutoff.after(yesterday, settings.timezone))


def scores(settings: Settings, ref: str, *, rebuild: bool = False) -> str:
    """The current bundle's token probabilities for each sequence, and those of any arm that has its own."""
    workdir = Workdir(settings.workdir)
    snapshot = workdir.open("sequences", ref)
    scored = _score(settings, snapshot, current_bundle(settings), rebuild=rebuild)
    _arms(settings, running_experiment(settings), scored, rebuild=rebuild)
    return _done(workdir, scored, workdir.ticket(snapshot))


def _score(settings: Settings, snapshot: Artefact, bundle: Bundle, *, rebuild: bool) -> Artefact:
    workdir, name = Workdir(settings.workdir), _name_after(snapshot.name, scoring_key(bundle, settings.model))
    if not rebuild and (scored := workdir.find("scores", name)):
        return scored
    attempt = _attempt_after(workdir, snapshot, "scores", name)
    with open_spark(settings, "score the sequences") as spark:
        return score_snapshot(spark, workdir, snapshot, bundle, settings.model, attempt, from_scratch=rebuild)


def _arms(settings: Settings, experiment: Experiment, scored: Artefact, *, rebuild: bool = False) -> list[Arm]:
    """Scores are named by their bundle, so arms that share one find the same scores."""
    workdir, arms = Workdir(settings.workdir), []
    for name, changes in experiment.arms.items():
        own, own_scores = settings.for_arm(f"The arm {name}", changes), scored
        if changes.has_own_scores:
            if scored["source"] is None:
                raise InputError(
                    f"The arm {name} has a model of its own, which --scores gives no clicks to score. "
                    "Run without --scores, or stop the experiment."
                )
            bundle = fitting_bundle(settings, changes.bundle or scored["bundle"])
            own_scores = _score(own, workdir.open("sequences", scored["source"]), bundle, rebuild=rebuild)
            workdir.stamp(own_scores, workdir.ticket(scored))
        policy = own.policy(own_scores["tokens"])
        arms.append(Arm(name, experiment.points_of(name), own_scores, policy, has_quota=changes.quota is not False))
    return arms


def quotas(settings: Settings, ref: str, *, rebuild: bool = False) -> str:
    """Each user's arm, shares and counts."""
    workdir = Workdir(settings.workdir)
    scored, experiment = workdir.open("scores", ref), running_experiment(settings)
    ticket, network = workdir.ticket(scored), drn_network(settings)
    name = _version_after(settings, experiment, scored.name, network)
    allocated = None if rebuild else workdir.find("quotas", name)
    if allocated is None:
        split, arms = experiment.model_dump(mode="json") if experiment.name else None, []
        for arm in _arms(settings, experiment, scored):
            if arm.has_quota and arm.policy.settings.policy == "drn":
                own = settings.model_copy(update={"quota": arm.policy.settings})
                arm = replace(arm, decisions=decisions(own, arm.scores, network, rebuild=rebuild))
            arms.append(arm)
        attempt = _attempt_after(
            workdir, scored, "quotas", name, split=split, **settings.model_dump(include={"modalities"})
        )
        with open_spark(settings, "allocate the quotas") as spark:
            allocated = write_quotas(spark, workdir, experiment.name, arms, attempt)
    return _done(workdir, allocated, ticket)


def decisions(settings: Settings, scored: Artefact, network: str | None, *, rebuild: bool = False) -> Artefact:
    """Each user's shares after DRN's move. Nothing else in a round imports the lab."""
    write_decisions = pkgutil.resolve_name("pipeline.lab.drn.adjuster:write_decisions")

    if scored["source"] is None:
        raise InputError("DRN decides from clicks, and --scores gives it none. Run without one of the two.")
    workdir, folding = Workdir(settings.workdir), settings.model_dump(include={"modalities"})
    name = _name_after(scored.name, folding, settings.slots, settings.quota.page_size, settings.quota.explore, network)
    decided = None if rebuild else workdir.find("decisions", name)
    decided = decided or write_decisions(settings, scored, network, _attempt_after(workdir, scored, "decisions", name))
    workdir.stamp(decided, workdir.ticket(scored))
    return decided


def drn_network(settings: Settings) -> str | None:
    return Workdir(settings.workdir).lab("drn").current_bundle()


def drn_arms(settings: Settings, experiment: Experiment) -> list[Settings]:
    arms = (settings.for_arm(f"The arm {name}", arm) for name, arm in experiment.arms.items() if arm.quota is not False)
    return [arm for arm in arms if arm.quota.policy == "drn"]


def running_experiment(settings: Settings) -> Experiment:
    stored = Workdir(settings.workdir).experiment()
    return Experiment(**stored) if stored else NO_EXPERIMENT


def version_for(settings: Settings, survey: Survey) -> str:
    """The version that the three stages would end with."""
    scored = _name_after(snapshot_name(survey), scoring_key(current_bundle(settings), settings.model))
    return _version_after(settings, running_experiment(settings), scored, drn_network(settings))


def _version_after(settings: Settings, experiment: Experiment, scores_name: str, network: str | None) -> str:
    policy = settings.model_dump(include={"modalities", "quota"}, exclude_defaults=True)
    if drn_arms(settings, experiment):
        policy["network"] = network
    return _name_after(scores_name, settings.slots, policy, experiment.model_dump(exclude_defaults=True))


def _name_after(source: str, *inputs: object) -> str:
    return f"{source.partition('-')[0]}-{digest(source, *inputs)}"


def _attempt_after(workdir: Workdir, source: Artefact, kind: str, name: str, **facts: object) -> Artefact:
    inherited = {key: source[key] for key in ("cutoff", "day", "ends_day")}
    return workdir.new_attempt(kind, name, source=source.name, **inherited, **facts)


def _done(workdir: Workdir, artefact: Artefact, ticket: int) -> str:
    workdir.stamp(artefact, ticket)
    _log.info("%s: %s users", artefact.ref, f"{artefact['users']:,}")
    return artefact.ref
