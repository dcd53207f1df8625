"""One round, from the click log to Redis."""

from pipeline.cutoff import Cutoff
from pipeline.feed import Feed
from pipeline.round.going_live import go_live, require_redis
from pipeline.round.own_scores import import_scores
from pipeline.round.plan import Plan, resolve_plan
from pipeline.round.quotas import allocate_quotas
from pipeline.round.report import reporting_failure
from pipeline.round.scores import score_arms, score_users
from pipeline.round.sequences import build_sequences
from pipeline.workdir.manifests import Quotas
from pipeline.workdir.round_report import Report
from pipeline.workdir.sweep import despite_erasures


def run_round(feed: Feed, cutoff: Cutoff, *, allow_empty_day: bool = False, allow_drift: bool = False) -> Report:
    """Score every user on their clicks before `cutoff` and make the quotas live."""
    with reporting_failure(feed):
        require_redis(feed)
        quotas = build_quotas(feed, resolve_plan(feed), cutoff, allow_empty_day=allow_empty_day)
    return go_live(feed, quotas, allow_drift=allow_drift)


def build_quotas(feed: Feed, plan: Plan, cutoff: Cutoff, *, allow_empty_day: bool) -> Quotas:
    def stages() -> Quotas:
        sequences = build_sequences(feed, cutoff, allow_empty_day=allow_empty_day, rebuild=plan.rebuild)
        scores = score_users(feed, plan, sequences)
        return allocate_quotas(feed, plan, scores)

    return despite_erasures(feed.workdir, stages)


def run_on_own_scores(feed: Feed, cutoff: Cutoff, location: str, *, allow_drift: bool = False) -> Report:
    """Make quotas from the scores at `location`, which a team's own model wrote, and make them live."""

    def stages() -> Quotas:
        plan = resolve_plan(feed)
        scores = score_arms(feed, plan, import_scores(feed, cutoff, location))
        return allocate_quotas(feed, plan, scores)

    with reporting_failure(feed):
        require_redis(feed)
        quotas = despite_erasures(feed.workdir, stages)
    return go_live(feed, quotas, allow_drift=allow_drift)
