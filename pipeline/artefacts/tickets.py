"""Tickets order the rounds at one cutoff: the one that read its inputs later has the higher ticket, and wins."""

import math
import time

from pipeline.artefacts.manifests import Artefact
from pipeline.records import Record
from pipeline.workdir.folder import CLOCK_TOLERANCE_SECONDS, Folder

CLOCK_TOLERANCE = CLOCK_TOLERANCE_SECONDS * 1_000_000  # in microseconds, as tickets are


def take_ticket() -> int:
    return time.time_ns() // 1000


class _Ticket(Record):
    ticket: int


class Tickets:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def stamp(self, artefact: Artefact, ticket: int) -> None:
        """Record that the round with `ticket` found the artefact up to date."""
        stamped = self.of(artefact)
        if ticket > stamped or stamped > take_ticket() + CLOCK_TOLERANCE:
            self._folder.write_record(f"{artefact.ref}/ticket.json", _Ticket(ticket=ticket))

    def of(self, artefact: Artefact) -> int:
        stamped = self._folder.read_if_sound(f"{artefact.ref}/ticket.json", _Ticket)
        return stamped.ticket if stamped else 0

    def last_used(self, kind: type[Artefact], name: str) -> float:
        """The epoch second of its last use, or infinity if it has no date. Every use rewrites the ticket."""
        ticket = self._folder.files.get_file_info(self._folder.path(f"{kind.kind}/{name}/ticket.json"))
        files = [ticket] if ticket.is_file else self._folder.entries(f"{kind.kind}/{name}", recursive=True)
        return max((file.mtime.timestamp() for file in files if file.mtime), default=math.inf)

    def give_date(self, kind: type[Artefact], name: str) -> None:
        """Start the age of what a job that died early left: only folders, which have no date in an object store."""
        if self._folder.entries(f"{kind.kind}/{name}"):  # or else another command has just deleted it
            self._folder.write(f"{kind.kind}/{name}/first_seen", b"")
