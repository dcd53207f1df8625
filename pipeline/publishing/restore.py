"""Puts an earlier version back into Redis, from a copy that it still has or else from the workdir."""

import logging
from contextlib import suppress

from pipeline.artefacts.manifests import Quotas
from pipeline.artefacts.store import Artefacts
from pipeline.errors import InputError
from pipeline.publishing.buckets import incomplete_buckets
from pipeline.publishing.erasing import mend_kept_copies
from pipeline.publishing.publisher import Publisher
from pipeline.publishing.served import redacted
from pipeline.workdir.erasures import ErasedMeanwhile
from pipeline.workdir.pointer import Hold

_log = logging.getLogger(__name__)

_LEFT_OUT = "[left out]"


def retained(artefacts: Artefacts, version: str) -> Quotas:
    if version not in artefacts.names(Quotas):
        raise InputError(f'{artefacts.workdir.uri} does not hold the version "{version}". See `feedquota versions`.')
    return artefacts.load(Quotas, version)


def go_back(publisher: Publisher, hold: Hold) -> None:
    """Make the hold's version live, and set the hold in the same step. A copy that Redis keeps needs no workdir."""
    _mend_if_possible(publisher)
    hold, obeyed = _without_erased_users(publisher, hold)
    _swap_back(publisher, hold)
    with suppress(InputError, OSError):  # for an erasure that looked just before the hold was there
        publisher.served.redact_hold(publisher.workdir.erasures, obeyed)


def _without_erased_users(publisher: Publisher, hold: Hold) -> tuple[Hold, int]:
    """And the stamp that it then obeys."""
    erasures, told = publisher.workdir.erasures, publisher.control.erased_through()
    try:
        erasures.look_again()
        erasures.require(told)
        return redacted(hold, erasures.redactor()), erasures.latest
    except (InputError, OSError):
        with suppress(InputError):
            told = 0 if publisher.control.read("hold", Hold) == hold else told
        if told:
            _log.warning("Warning: the hold keeps no name or reason, as the list of erased users cannot be read.")
        return (redacted(hold, lambda _: _LEFT_OUT) if told else hold), 0


def _swap_back(publisher: Publisher, hold: Hold) -> None:
    version = hold.version or ""
    for kept in publisher.control.kept():
        if kept.version != version or incomplete_buckets(publisher.session, kept.copy_name, range(kept.buckets)):
            continue
        if publisher.swap(kept, restoring=True, hold=hold) == "swapped":
            return
    _write_again(publisher, version, hold)


def _write_again(publisher: Publisher, version: str, hold: Hold) -> None:
    quotas = retained(publisher.artefacts, version)
    served = (pointer for pointer in publisher.workdir.ledger.readable_swaps() if pointer.version == version)
    publisher.put(quotas, next(served, None) or publisher.pointer_to(quotas), restoring=True, hold=hold)


def restore_last_live(publisher: Publisher) -> None:
    # In this order, so that a round that swaps in between is not taken for a Redis that is out of date.
    live, last, hold = publisher.control.live(), publisher.served.last_live(), publisher.served.hold()
    if last is None:
        raise InputError(f"{publisher.workdir.uri} has no record of a live version. Run `feedquota run` first.")
    serves_what_was_rolled_back = live is not None and live.order > last.order
    # Otherwise a round that runs now may win.
    force = hold is not None or serves_what_was_rolled_back
    quotas = retained(publisher.artefacts, last.version)
    _mend_if_possible(publisher)
    for kept in publisher.control.kept():
        if kept.version != quotas.name or publisher.faulty_buckets(quotas, kept.copy_name):
            continue
        if publisher.swap(kept, restoring=force) != "lease_lost":
            return
    publisher.put(quotas, last, restoring=force)


def _mend_if_possible(publisher: Publisher) -> None:
    """An erasure may have been killed, or Redis restored from before one."""
    if not publisher.control.kept():
        return
    try:
        mend_kept_copies(publisher.control, publisher.artefacts)
        publisher.served.redact_hold(publisher.workdir.erasures)
    except (InputError, ErasedMeanwhile, OSError) as error:
        _log.warning("Warning: could not check Redis for erased users. %s", error)
