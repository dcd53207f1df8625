"""What is live, and what could be put back. Needs neither Spark nor torch."""

import time

from feedquota_client.rounding import WHOLE
from pipeline.feed import Feed
from pipeline.records import Json
from pipeline.workdir.manifests import Quotas
from pipeline.workdir.pointer import Pointer, mean_shares

_KNOWN_ONLY_WHEN_LIVE = (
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


def status(feed: Feed) -> Json:
    with feed.publisher() as publisher:
        live, hold = publisher.control.live(), publisher.hold()
    served = _served(live) if live else dict.fromkeys(_KNOWN_ONLY_WHEN_LIVE) | {"users": 0}
    return served | {"held": hold is not None, "hold": hold and hold.model_dump(mode="json", exclude={"version"})}


def versions(feed: Feed) -> list[Json]:
    """Every version that the workdir can restore, the latest cutoff first."""
    with feed.publisher() as publisher:
        live = publisher.control.live()
    artefacts, oldest_first = feed.workdir.artefacts, reversed(list(feed.workdir.ledger.swaps()))
    served = {pointer.version: pointer for pointer in oldest_first}

    def state_of(version: str) -> str:
        if live and version == live.version:
            return "live"
        if live and version == live.follows:
            return "previous"
        return "served" if version in served else "never served"

    finished = filter(None, (artefacts.find(Quotas, name) for name in reversed(artefacts.names(Quotas))))
    return [
        {
            "version": quotas.name,
            "day": str(quotas.day),
            "users": quotas.users,
            "bundle": quotas.arms[0].bundle,
            "state": state_of(quotas.name),
            "live_since": _live_since(served.get(quotas.name)),
        }
        for quotas in finished
    ]


def _served(live: Pointer) -> Json:
    return live.model_dump(mode="json", include={"version", "day", "cutoff", "users"}) | {
        "live_since": _live_since(live),
        "stale": time.time() > live.stale_at,
        "bundle": live.arms[0].bundle,
        "shares": {slot: share / WHOLE for slot, share in mean_shares(live.slots, live.arms).items()},
        "experiment": live.experiment,
        "arms": {arm.name: arm.users for arm in live.arms},
        "previous": live.follows,
    }


def _live_since(pointer: Pointer | None) -> str | None:
    return f"{pointer.went_live:%FT%TZ}" if pointer else None
