"""Calls the publish stage, and plans again when it declines quotas that were made for an earlier split or policy."""

from pipeline.errors import FeedquotaError
from pipeline.feed import Feed
from pipeline.round.outdated import OutdatedPlan, applying_policy, when_config_was_read
from pipeline.round.plan import Plan, resolve_plan
from pipeline.round.publish import publish, refuse_if_held
from pipeline.round.report import reporting_failure
from pipeline.workdir.manifests import Quotas, Scores
from pipeline.workdir.round_report import Report
from pipeline.workdir.sweep import despite_erasures

_MOST_PLANS = 10


def require_redis(feed: Feed) -> None:
    """Fail before the work, not after it."""
    with feed.publisher() as publisher:
        publisher.session.shards()
        if publisher.ownership.standing().is_ours:
            despite_erasures(feed.workdir, lambda: feed.workdir.erasures.confirm(publisher.control.erased_through()))


def go_live(feed: Feed, quotas: Quotas, *, allow_drift: bool = False) -> Report:
    for _ in range(_MOST_PLANS):
        try:
            return publish(feed, quotas, allow_drift=allow_drift)
        except OutdatedPlan as outdated:
            with reporting_failure(feed):
                quotas = plan_again(feed.with_settings(outdated.settings), quotas)
    with reporting_failure(feed):
        raise FeedquotaError(f"The plan changed {_MOST_PLANS} times during this round. Rerun once it is settled.")


def republish(feed: Feed, *, allow_drift: bool = False) -> Report | None:
    """Serve the live round's scores under today's split and policy. None if this workdir has no live round."""
    report, replanned = None, None
    for _ in range(_MOST_PLANS):
        with feed.publisher() as publisher:
            publisher.take_charge(may_move=True)
            live = publisher.served.last_live()
            if live is None or live == replanned or live.version not in feed.workdir.artefacts.names(Quotas):
                break
            refuse_if_held(publisher)
            config_read = when_config_was_read(feed, publisher.session.now())
        earlier = feed.workdir.artefacts.require(Quotas, live.version)
        if earlier.source is None:
            break
        quotas, replanned = plan_again(feed, earlier), live
        feed.workdir.tickets.stamp(quotas, live.ticket)
        with applying_policy(feed, config_read):
            report = go_live(feed, quotas, allow_drift=allow_drift)
        if report.outcome != "superseded":  # by a round that may have begun before the change
            break
    return report


def plan_again(feed: Feed, earlier: Quotas) -> Quotas:
    """Quotas for the same scores under today's split and policy. Only an arm that is new has to be scored."""
    # Here, so that publishing finished quotas needs no Spark.
    from pipeline.round.quotas import allocate_quotas
    from pipeline.round.scores import score_arms

    def stages() -> Quotas:
        plan = resolve_plan(feed, reuse="any")
        common = feed.workdir.artefacts.open(Scores, f"scores/{earlier.source}")
        scores = score_arms(feed, plan, common, kept=_scores_of_unchanged_arms(feed, plan, earlier))
        return allocate_quotas(feed, plan, scores)

    return despite_erasures(feed.workdir, stages)


def _scores_of_unchanged_arms(feed: Feed, plan: Plan, earlier: Quotas) -> dict[str, Scores]:
    artefacts, before = feed.workdir.artefacts, earlier.split.arms if earlier.split else {}
    unchanged = (name for name, arm in plan.experiment.arms.items() if before.get(name) == arm)
    found = {name: artefacts.inputs_of(earlier, name).scores for name in unchanged}
    whole = {name: artefacts.reusable(Scores, scores.name) for name, scores in found.items() if scores}
    return {name: scores for name, scores in whole.items() if scores}
