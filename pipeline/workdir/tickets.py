"""Tickets order the rounds at one cutoff: the one that read its inputs later has the higher ticket, and wins."""

import math
import time

from pipeline.records import Record
from pipeline.workdir.folder import CLOCK_TOLERANCE_SECONDS, Folder
from pipeline.workdir.manifests import Artefact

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
        """In epoch seconds. Every use rewrites the ticket, and an unfinished artefact has only its data to go by."""
        ticket = self._folder.files.get_file_info(self._folder.path(f"{kind.kind}/{name}/ticket.json"))
        files = [ticket] if ticket.is_file else self._folder.entries(f"{kind.kind}/{name}", recursive=True)
        times = [file.mtime.timestamp() for file in files if file.mtime]
        if files and not times:  # a job that died early left only folders, and those of an object store have no age
            self._folder.write(f"{kind.kind}/{name}/first_seen", b"")
        return max(times, default=math.inf)
