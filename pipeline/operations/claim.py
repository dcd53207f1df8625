"""Takes over a namespace that another workdir owns."""

import logging

from pipeline.errors import Damaged, Refused
from pipeline.feed import Feed
from pipeline.publishing.control import KEPT, encode
from pipeline.publishing.failover import durably
from pipeline.publishing.publisher import Publisher
from pipeline.records import Json

_log = logging.getLogger(__name__)


def claim(feed: Feed) -> Json:
    """What is live stays live, and a hold stays, until this workdir's next command changes them."""
    former: list[str] = []
    with feed.publisher() as publisher:

        def change() -> None:
            if not _is_ours(publisher):
                _take_on_erasures(publisher)
                if owner := publisher.ownership.claim():
                    former.append(owner.workdir)
            publisher.verify_owner()

        durably(publisher.control, change)
        live = publisher.control.live()
    return {
        "namespace": feed.settings.redis.namespace,
        "owner": feed.workdir.location,
        "former_owner": former[0] if former else None,
        "version": live.version if live else None,
    }


def _is_ours(publisher: Publisher) -> bool:
    try:
        return publisher.ownership.standing().is_ours
    except (Refused, Damaged):
        return False


def _take_on_erasures(publisher: Publisher) -> None:
    """From now on this workdir's list of erased users is the one that counts."""
    control, erasures = publisher.control, publisher.workdir.erasures
    if not erasures.knows(control.erased_through()):
        _log.warning("Warning: users were erased here who are not on this workdir's list. Erase them again.")
    control.overwrite("erased", b"%d" % erasures.commit_stamp())
    our_copies = {pointer.copy_name for pointer in publisher.workdir.ledger.readable_swaps()}
    for name in KEPT:
        stored = control.stored(name)
        pointer = control.pointer_in(stored)
        if pointer and pointer.copy_name not in our_copies:  # it obeys another list, so ours is yet to be applied
            control.replace(name, stored, encode(pointer.changed(erased_through=0)))
