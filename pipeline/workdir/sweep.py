"""Brings the workdir's artefacts in line with the list of erased users, and restarts work that an erasure overtook."""

import logging
from collections.abc import Callable, Iterable
from itertools import count
from typing import TypeVar

from pipeline.errors import Damaged
from pipeline.workdir import Workdir
from pipeline.workdir.erasures import Overtaken
from pipeline.workdir.manifests import KINDS_WITH_USER_DATA, Artefact

_log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_MOST_STARTS = 5


def despite_erasures(workdir: Workdir, work: Callable[[], _Result], *, gives_up: bool = True) -> _Result:
    """An erasure deletes files that `work` may be reading or writing, so it can make it fail in any way."""
    for _ in range(_MOST_STARTS) if gives_up else count():
        obeyed = workdir.erasures.latest
        try:
            return work()
        except Exception:
            workdir.erasures.look_again()
            if workdir.erasures.latest == obeyed:
                raise
        _log.info("Users were erased meanwhile, so this step starts again without them.")
        for kind, name in outdated(workdir, KINDS_WITH_USER_DATA):
            workdir.artefacts.discard_outdated_attempts(kind, name)
    raise Overtaken(f"Users were erased {_MOST_STARTS} times while this ran. Erase in fewer batches, then rerun.")


def outdated(workdir: Workdir, kinds: Iterable[type[Artefact]]) -> list[tuple[type[Artefact], str]]:
    """The artefacts with any data that does not obey every erasure."""
    artefacts = workdir.artefacts
    named = ((kind, name) for kind in kinds for name in artefacts.names(kind)) if workdir.erasures.latest else ()
    return [(kind, name) for kind, name in named if artefacts.outdated_attempts(kind, name)]


def sweep(workdir: Workdir, kind: type[Artefact], name: str) -> None:
    """Mend the artefact, and delete the attempts that cannot be mended because they are unfinished or damaged."""
    artefacts = workdir.artefacts
    try:
        artefact = artefacts.find(kind, name)
        if artefact and artefact.erased_through < workdir.erasures.latest:
            artefacts.checked(artefact)
    except Damaged as damage:
        _log.warning("Warning: %s. Users cannot be taken out of it, so %s/%s goes.", damage.fault, kind.kind, name)
        artefacts.withdraw(kind, name)
    artefacts.discard_outdated_attempts(kind, name)
