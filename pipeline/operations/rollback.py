"""Going back to an earlier version, and putting Redis back as the record has it. None of this needs Spark."""

from datetime import UTC, datetime

from pipeline.config import Settings
from pipeline.errors import FeedquotaError, InputError, Refused
from pipeline.feed import open_publisher
from pipeline.publishing.control import Pointer, order
from pipeline.publishing.publisher import Publisher
from pipeline.reporting.metrics import export_metrics
from pipeline.workdir import Artefact, Workdir


def rollback(settings: Settings, *, to: str | None, by: str, reason: str) -> None:
    """Make an earlier version live and hold publishing. Repeating it goes no further back."""
    with open_publisher(settings) as publisher:
        last, hold = publisher.last_live(), publisher.hold()
        version = to or (hold["version"] if hold else last and last["follows"])
        if not version:
            raise InputError("No version was live before this one. Choose one from `feedquota versions` with --to.")
        quotas = _retained(publisher.workdir, version)
        # The hold comes first, so that no round can slip in behind the swap.
        publisher.set_hold({"by": by, "reason": reason, "since": f"{datetime.now(UTC):%FT%TZ}", "version": quotas.name})
        served = (pointer for pointer in publisher.workdir.swaps() if pointer["version"] == quotas.name)
        _restore(publisher, quotas, next(served, publisher.pointer_to(quotas)), force=True)
    export_metrics(settings)


def resume(settings: Settings) -> None:
    with open_publisher(settings) as publisher:
        publisher.set_hold(None)
    export_metrics(settings)


def refill(settings: Settings) -> None:
    with open_publisher(settings) as publisher:
        restore_last_live(publisher)
    export_metrics(settings)


def restore_last_live(publisher: Publisher) -> None:
    # In this order, so that a round that swaps in between is not taken for a Redis that is out of date.
    live, last, hold = publisher.control.live(), publisher.last_live(), publisher.hold()
    if last is None:
        raise InputError(f"{publisher.workdir.uri} has no record of a live version. Run `feedquota run` first.")
    if hold:
        publisher.set_hold(hold)
    # Short of a hold, or a Redis that came back with what was since rolled back, a round that runs now may win.
    force = bool(hold or (live and order(live) > order(last)))
    _restore(publisher, _retained(publisher.workdir, last["version"]), last, force=force, every_user=True)


def verify(settings: Settings) -> dict[str, object]:
    """Compare the pointer, the hold and every user in Redis with the record."""
    with open_publisher(settings) as publisher:
        live, last = publisher.control.live(), publisher.last_live()
        if last is None:
            raise FeedquotaError("Nothing has been published. Run `feedquota run` first.")
        problems = []
        if live is None or live != last:
            problems.append(
                f"Redis serves {live['version'] if live else 'nothing'}, but the record has {last['version']}"
            )
        elif faults := publisher.faulty_buckets(
            _retained(publisher.workdir, live["version"]), live["copy"], every_user=True
        ):
            problems.append(f"{faults:,} of {live['buckets']:,} buckets of {live['version']} differ from the record")
        if publisher.workdir.hold() and not publisher.control.hold():
            problems.append("Redis has lost the hold")
    if problems:
        raise Refused(f"{'. '.join(problems)}. `feedquota publish` puts the record back.")
    return {"matches": True} | {key: last[key] for key in ("version", "users", "buckets")}


def _retained(workdir: Workdir, version: str) -> Artefact:
    try:
        return workdir.open("quotas", version)
    except InputError:
        raise InputError(f'{workdir.uri} does not hold the version "{version}". See `feedquota versions`.') from None


def _restore(
    publisher: Publisher, quotas: Artefact, pointer: Pointer, *, force: bool, every_user: bool = False
) -> None:
    """Swap to a whole copy that Redis still has, or else write a new one from the record."""
    control = publisher.control
    for kept in (control.live(), control.previous()):
        whole = (
            kept and kept["version"] == quotas.name and publisher.is_whole(quotas, kept["copy"], every_user=every_user)
        )
        if kept and whole and publisher.swap(kept, restoring=force) != "lease_lost":
            return
    publisher.put(quotas, pointer, restoring=force)
