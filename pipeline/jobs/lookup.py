"""What is live. Needs neither Spark nor torch."""

from contextlib import closing
from datetime import UTC, datetime

from pipeline.config import Settings
from pipeline.errors import FeedquotaError
from pipeline.jobs.resources import open_redis
from pipeline.quota.rounding import WHOLE
from pipeline.store import Quota, QuotaReader
from pipeline.store.control import Control
from pipeline.workdir import Json


def get_quotas(settings: Settings, user_ids: list[str], count: int | None = None) -> list[Quota]:
    """What the mixing service would get, except that a Redis with nothing to give is an error."""
    redis = settings.redis
    with open_redis(settings) as session:
        if Control(session).live() is None:
            raise FeedquotaError(f'Nothing is live in the namespace "{redis.namespace}". Run `feedquota run` first.')
        reader = QuotaReader.from_url(session.url, namespace=redis.namespace, deadline=redis.timeout.total_seconds())
        with closing(reader):
            return reader.get_many(user_ids, count)


def status(settings: Settings) -> Json:
    with open_redis(settings) as session:
        control = Control(session)
        live, previous, hold = control.live(), control.previous(), control.hold()
    held = {"held": hold is not None, "hold": hold and {key: hold[key] for key in ("by", "reason", "since")}}
    if live is None:
        unknown = ("version", "day", "cutoff", "live_since", "stale", "bundle", "shares", "previous")
        return dict.fromkeys(unknown) | {"users": 0} | held
    arm = live["arms"][0]
    return {key: live[key] for key in ("version", "day", "cutoff", "users")} | {
        "live_since": f"{datetime.fromtimestamp(live['live_since'] / 1e6, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "stale": datetime.now(UTC).timestamp() > live["stale_at"],
        "bundle": arm["bundle"],
        "shares": {slot: share / WHOLE for slot, share in zip(live["slots"], arm["fallback"], strict=True)},
        "previous": previous and previous["version"],
        **held,
    }
