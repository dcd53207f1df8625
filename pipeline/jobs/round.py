"""One round, from the click log to Redis."""

from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.jobs import stages
from pipeline.jobs.own_scores import import_scores
from pipeline.jobs.publish import publish
from pipeline.jobs.resources import open_redis
from pipeline.workdir import Json, Workdir


def run_round(
    settings: Settings, cutoff: Cutoff, *, allow_empty_day: bool = False, own_scores: str | None = None
) -> Json:
    """Score every user on their clicks before `cutoff`, and make the quotas live."""
    with open_redis(settings) as session:
        session.shards()  # fail before the work, not after it
    if own_scores:
        scores = import_scores(settings, cutoff, own_scores)
    else:
        scores = stages.scores(settings, stages.sequences(settings, cutoff, allow_empty_day=allow_empty_day))
    ref = stages.quotas(settings, scores)
    outcome, quotas = publish(settings, ref), Workdir(settings.workdir).open("quotas", ref)
    return {"outcome": outcome, "version": quotas.name, "day": quotas["day"], "users": quotas["users"]}
