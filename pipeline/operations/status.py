"""What is live, and what could be put back. Needs neither Spark nor torch."""

import logging
import time
from contextlib import suppress

from pipeline.artefacts.manifests import Quotas
from pipeline.artefacts.store import Artefacts
from pipeline.errors import InputError, Refused
from pipeline.feed import Feed
from pipeline.publishing import Publisher
from pipeline.records import Json
from pipeline.reporting.metrics import export_metrics
from pipeline.workdir.pointer import Pointer, bundle_of, mean_shares, served_shares

_log = logging.getLogger(__name__)

_KNOWN_ONLY_WHEN_LIVE = (
    "version",
    "day",
    "cutoff",
    "live_since",
    "stale",
    "bundle",
    "shares",
    "served_shares",
    "experiment",
    "arms",
    "arm_bundles",
    "previous",
)


def status(feed: Feed) -> Json:
    with feed.publisher() as publisher:
        is_ours_or_empty = _catch_up_workdir(feed, publisher)
        live = publisher.live()
        hold = publisher.hold(ask_ledger=is_ours_or_empty)
    if live and not any(arm.served for arm in live.arms):
        with suppress(InputError, OSError):
            quotas = feed.artefacts.load_if_miscounted(Quotas, live.version)
            live = quotas.describe_in(live) if quotas else live
    served = _served(live) if live else dict.fromkeys(_KNOWN_ONLY_WHEN_LIVE) | {"users": 0}
    shown = hold.model_dump(mode="json", include={"by", "reason", "since"}) if hold else None
    return served | {"held": hold is not None, "hold": shown}


def versions(feed: Feed) -> list[Json]:
    """Every version in the workdir, the latest cutoff first."""
    with feed.publisher() as publisher:
        _catch_up_workdir(feed, publisher)
        live = publisher.live()
    swaps = list(feed.workdir.ledger.readable_swaps())
    served = {pointer.version: pointer for pointer in reversed(swaps)}  # each with its latest swap
    refused = feed.workdir.reports.refusals()
    stored = list(feed.artefacts.manifests(Quotas))
    damaged = _damaged(feed.artefacts, stored)

    def state_of(version: str) -> str:
        if live and version == live.version:
            return "live, damaged" if version in damaged else "live"
        if version in damaged:
            return "damaged"
        if live and version == live.follows:
            return "previous"
        if version in served:
            return "served"
        return "refused" if version in refused else "never served"

    return [
        {
            "version": quotas.name,
            "day": str(quotas.day),
            "users": quotas.users,
            "bundle": quotas.bundle,
            "state": state_of(quotas.name),
            "live_since": _live_since(served.get(quotas.name)),
        }
        for quotas in stored
    ]


def _damaged(artefacts: Artefacts, versions: list[Quotas]) -> set[str]:
    """The versions with a file or a base that is gone or cut short. `verify` and every use also read the checksums."""
    whole = set[str]()
    for quotas in reversed(versions):  # a delta is later than its base
        if (quotas.base is None or quotas.base in whole) and artefacts.data.has_all_files(quotas):
            whole.add(quotas.name)
    return {quotas.name for quotas in versions} - whole


def _catch_up_workdir(feed: Feed, publisher: Publisher) -> bool:
    """Catch the workdir up with Redis, which is left as it is. False if the namespace is somebody else's."""
    try:
        is_owner = publisher.is_owner()
    except Refused as refusal:
        _log.warning("Warning: %s", refusal)
        return False
    if is_owner and publisher.catch_up_ledger():
        export_metrics(feed)
    return True


def _served(live: Pointer) -> Json:
    return live.model_dump(mode="json", include={"version", "day", "cutoff", "users"}) | {
        "live_since": _live_since(live),
        "stale": time.time() > live.stale_at,
        "bundle": bundle_of(live.arms),
        "shares": mean_shares(live.slots, live.arms),
        "served_shares": served_shares(live.slots, live.arms),
        "experiment": live.experiment,
        "arms": {arm.name: arm.users for arm in live.arms},
        "arm_bundles": {arm.name: arm.bundle for arm in live.arms} if live.experiment else {},
        "previous": live.follows,
    }


def _live_since(pointer: Pointer | None) -> str | None:
    return f"{pointer.went_live:%FT%TZ}" if pointer else None
