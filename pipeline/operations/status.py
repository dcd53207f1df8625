"""What is live. Needs neither Spark nor torch."""

from contextlib import closing
from datetime import UTC, datetime

from pipeline.config import Settings
from pipeline.errors import FeedquotaError
from pipeline.feed import open_publisher, open_redis
from pipeline.publishing.control import Control, mean_shares
from pipeline.quota.rounding import WHOLE
from pipeline.store import Quota, QuotaReader
from pipeline.workdir import Json


def get_quotas(
    settings: Settings, user_ids: list[str], count: int | None = None, request_id: str | None = None
) -> list[Quota]:
    """What the mixing service would get, except that a Redis with nothing to give is an error."""
    redis = settings.redis
    with open_redis(settings) as session:
        if Control(session).live() is None:
            raise FeedquotaError(
                f'Nothing is live in the namespace "{redis.namespace}". '
                "Run `feedquota run`, or `feedquota publish` if Redis was emptied."
            )
        reader = QuotaReader.from_url(session.url, namespace=redis.namespace, deadline=redis.timeout.total_seconds())
        with closing(reader):
            return reader.get_many(user_ids, count, request_id=request_id)


def status(settings: Settings) -> Json:
    with open_publisher(settings) as publisher:
        live, hold = publisher.control.live(), publisher.hold()
    held = {"held": hold is not None, "hold": hold and {key: hold[key] for key in ("by", "reason", "since")}}
    if live is None:
        unknown = (
            "version",
            "day",
            "cutoff",
            "live_since",
            "stale",
            "bundle",
            "shares",
            "experiment",
            "arms",
            "previous",
        )
        return dict.fromkeys(unknown) | {"users": 0} | held
    arm = live["arms"][0]
    return {key: live[key] for key in ("version", "day", "cutoff", "users")} | {
        "live_since": _live_since(live),
        "stale": datetime.now(UTC).timestamp() > live["stale_at"],
        "bundle": arm["bundle"],
        "shares": {slot: share / WHOLE for slot, share in mean_shares(live).items()},
        "experiment": live["experiment"],
        "arms": {arm["name"]: arm["users"] for arm in live["arms"]},
        "previous": live["follows"],
        **held,
    }


def versions(settings: Settings) -> list[Json]:
    """Every version that the workdir can restore, the latest cutoff first."""
    with open_publisher(settings) as publisher:
        workdir, live = publisher.workdir, publisher.control.live() or {}
    served = {pointer["version"]: pointer for pointer in reversed(list(workdir.swaps()))}
    states = dict.fromkeys(served, "served") | {live.get("follows"): "previous", live.get("version"): "live"}
    retained = filter(None, (workdir.find("quotas", name) for name in reversed(workdir.names("quotas"))))
    return [
        {"version": quotas.name, "day": quotas["day"], "users": quotas["users"], "bundle": quotas["arms"][0]["bundle"]}
        | {"state": states.get(quotas.name, "never served"), "live_since": _live_since(served.get(quotas.name))}
        for quotas in retained
    ]


def _live_since(pointer: Json | None) -> str | None:
    return f"{datetime.fromtimestamp(pointer['live_since'] / 1e6, UTC):%FT%TZ}" if pointer else None
