"""Calls the publish stage, and plans again when it declines quotas that were made for an earlier split."""

from pipeline.errors import FeedquotaError
from pipeline.feed import Feed
from pipeline.round.plan import Plan, resolve_plan
from pipeline.round.publish import OutdatedSplit, publish
from pipeline.round.report import reporting_failure
from pipeline.workdir.manifests import Quotas, Scores
from pipeline.workdir.reports import Report

_MOST_PLANS = 10


def require_redis(feed: Feed) -> None:
    """Fail before the work, not after it."""
    with feed.redis() as redis:
        redis.shards()


def go_live(feed: Feed, quotas: Quotas, *, allow_drift: bool = False) -> Report:
    for _ in range(_MOST_PLANS):
        try:
            return publish(feed, quotas, allow_drift=allow_drift)
        except OutdatedSplit:
            with reporting_failure(feed):
                quotas = plan_again(feed, quotas)
    with reporting_failure(feed):
        raise FeedquotaError(f"The experiment changed {_MOST_PLANS} times during this round. Rerun once it is settled.")


def plan_again(feed: Feed, earlier: Quotas) -> Quotas:
    """Quotas for the same scores under today's split and policy. Only an arm that is new has to be scored."""
    # Here, so that publishing finished quotas needs no Spark.
    from pipeline.round.quotas import allocate_quotas
    from pipeline.round.scores import score_arms

    plan = resolve_plan(feed)
    common = feed.workdir.artefacts.open(Scores, f"scores/{earlier.source}")
    scores = score_arms(feed, plan, common, kept=_scores_of_unchanged_arms(feed, plan, earlier))
    return allocate_quotas(feed, plan, scores)


def _scores_of_unchanged_arms(feed: Feed, plan: Plan, earlier: Quotas) -> dict[str, Scores]:
    before = earlier.split.arms if earlier.split else {}
    unchanged = (name for name, arm in plan.experiment.arms.items() if before.get(name) == arm)
    found = {name: feed.workdir.artefacts.inputs_of(earlier, name).scores for name in unchanged}
    return {name: scores for name, scores in found.items() if scores}
