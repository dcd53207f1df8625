"""Takes over a namespace that another workdir owns."""

import logging

from pipeline.errors import Damaged, Refused
from pipeline.feed import Feed
from pipeline.publishing.failover import durably
from pipeline.publishing.ownership import Standing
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
            publisher.take_charge()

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
        return publisher.ownership.standing() is not Standing.VACANT
    except (Refused, Damaged):
        return False


def _take_on_erasures(publisher: Publisher) -> None:
    """From now on this workdir's list of erased users is the one that counts."""
    ours = publisher.workdir.erasures.latest
    if publisher.control.erased_through() > ours:
        _log.warning("Warning: users were erased here who are not on this workdir's list. Erase them again.")
    publisher.control.overwrite("erased", b"%d" % ours)
