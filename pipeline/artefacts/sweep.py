"""Brings every artefact in line with the list of erased users."""

import logging
from collections.abc import Iterable

from pipeline.artefacts.manifests import KINDS, Artefact
from pipeline.artefacts.store import Artefacts
from pipeline.errors import Damaged

_log = logging.getLogger(__name__)


def outdated(artefacts: Artefacts, kinds: Iterable[type[Artefact]] = KINDS) -> list[tuple[type[Artefact], str]]:
    """The artefacts with any data that does not obey every erasure."""
    if not artefacts.workdir.erasures.latest:
        return []
    return [(kind, name) for kind in kinds for name in artefacts.names(kind) if artefacts.attempts.outdated(kind, name)]


def sweep(artefacts: Artefacts, kind: type[Artefact], name: str) -> None:
    """Purge the artefact, and delete the attempts that cannot be purged because they are unfinished or damaged."""
    try:
        artefact = artefacts.find(kind, name)
        if artefact and artefact.erased_through < artefacts.workdir.erasures.latest:
            artefacts.verify_and_purge(artefact)
    except Damaged as damage:
        _log.warning("Warning: %s. Users cannot be taken out of it, so %s/%s goes.", damage.fault, kind.kind, name)
        artefacts.withdraw(kind, name)
    artefacts.attempts.discard_outdated(kind, name)


def discard_outdated_attempts(artefacts: Artefacts) -> None:
    """Delete what overtaken work went on writing after the erasure had passed by."""
    for kind, name in outdated(artefacts):
        artefacts.attempts.discard_outdated(kind, name)
