"""One round, from the click log to Redis."""

from datetime import UTC, datetime

from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.feed import open_redis
from pipeline.round import stages
from pipeline.round.own_scores import import_scores
from pipeline.round.publish import publish
from pipeline.round.report import reporting_failure
from pipeline.workdir import Json


def run_round(
    settings: Settings,
    cutoff: Cutoff,
    *,
    allow_empty_day: bool = False,
    allow_drift: bool = False,
    own_scores: str | None = None,
) -> Json:
    """Score every user on their clicks before `cutoff`, make the quotas live, and return the report."""
    require_redis(settings)
    with reporting_failure(settings):
        if own_scores:
            scores = import_scores(settings, cutoff, own_scores)
        else:
            scores = stages.scores(settings, stages.sequences(settings, cutoff, allow_empty_day=allow_empty_day))
        quotas = stages.quotas(settings, scores)
    return publish(settings, quotas, allow_drift=allow_drift)


def require_redis(settings: Settings) -> None:
    """Fail before the work, not after it."""
    with reporting_failure(settings), open_redis(settings) as session:
        session.shards()


def rolling_cutoff(settings: Settings, instant: datetime | None = None) -> Cutoff:
    """At `instant`, read in the config's zone if it has none, or else as late as the log can be trusted."""
    instant = instant or datetime.now(UTC) - settings.clicks.delay
    return Cutoff(instant if instant.tzinfo else instant.replace(tzinfo=settings.timezone), settings.timezone)
