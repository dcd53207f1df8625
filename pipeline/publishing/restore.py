"""Puts an earlier version back into Redis, from a copy that it still has or else from the workdir."""

from pipeline.errors import InputError
from pipeline.publishing.publisher import Publisher
from pipeline.workdir import Workdir
from pipeline.workdir.manifests import Quotas
from pipeline.workdir.pointer import Pointer


def retained(workdir: Workdir, version: str) -> Quotas:
    quotas = workdir.artefacts.find(Quotas, version)
    if quotas is None:
        raise InputError(f'{workdir.uri} does not hold the version "{version}". See `feedquota versions`.')
    return quotas


def restore(publisher: Publisher, quotas: Quotas, pointer: Pointer, *, force: bool, every_user: bool = False) -> None:
    """With `force`, neither a hold nor a later round can keep it from going live."""
    for kept in (publisher.control.live(), publisher.control.previous()):
        if kept is None or kept.version != quotas.name:
            continue
        is_whole = publisher.is_whole(quotas, kept.copy_name, every_user=every_user)
        if is_whole and publisher.swap(kept, restoring=force) != "lease_lost":
            return
    publisher.put(quotas, pointer, restoring=force)


def restore_last_live(publisher: Publisher) -> None:
    # In this order, so that a round that swaps in between is not taken for a Redis that is out of date.
    live, last, hold = publisher.control.live(), publisher.last_live(), publisher.hold()
    if last is None:
        raise InputError(f"{publisher.workdir.uri} has no record of a live version. Run `feedquota run` first.")
    if hold:
        publisher.set_hold(hold)
    serves_what_was_rolled_back = live is not None and live.order > last.order
    # Otherwise a round that runs now may win.
    force = hold is not None or serves_what_was_rolled_back
    restore(publisher, retained(publisher.workdir, last.version), last, force=force, every_user=True)
