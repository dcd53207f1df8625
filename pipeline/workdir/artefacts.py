"""What the stages store.

An artefact is immutable and named by its cutoff and a hash of its inputs. Each attempt writes its own data folder
and then the manifest that points to it, so a half-written artefact does not exist as far as readers can tell.
"""

import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import date, datetime
from typing import Any, TypeVar

from pipeline.cutoff import Cutoff
from pipeline.digest import digest
from pipeline.errors import InputError
from pipeline.records import Record
from pipeline.workdir.folder import Folder, is_plain_name
from pipeline.workdir.manifests import Artefact, Decisions, Quotas, Scores, Sequences

Kind = TypeVar("Kind", bound=Artefact)


def take_ticket() -> int:
    """Orders rounds at one cutoff: the one that read its inputs later has the higher ticket, and wins."""
    return time.time_ns() // 1000


def name_after(source: str, *inputs: object) -> str:
    """For what is made from the artefact named `source` and from `inputs`."""
    return f"{source.partition('-')[0]}-{digest(source, *inputs)}"


@dataclass(frozen=True)
class Attempt:
    """A place to write data that nobody reads until a manifest names it."""

    ref: str
    name: str
    attempt: str
    started: float
    cutoff: datetime
    day: date
    ends_day: bool
    source: str | None

    def finish(self) -> dict[str, Any]:
        """The fields that every kind of manifest has, but for `users`."""
        return asdict(self) | {"finished": time.time()}


@dataclass(frozen=True)
class Lineage:
    """An artefact and what it was made from, as far as those still exist."""

    quotas: Quotas | None = None
    decisions: Decisions | None = None
    scores: Scores | None = None
    sequences: Sequences | None = None

    @property
    def artefacts(self) -> list[Artefact]:
        """In the order in which they were made."""
        return [made for made in (self.sequences, self.scores, self.decisions, self.quotas) if made]


class _Ticket(Record):
    ticket: int


class Artefacts:
    def __init__(self, folder: Folder) -> None:
        self._folder, self.files = folder, folder.files

    # Finding

    def find(self, kind: type[Kind], name: str | None) -> Kind | None:
        """By its name or its reference."""
        name = (name or "").removeprefix(f"{kind.kind}/")
        if not is_plain_name(name):
            return None
        return self._folder.read_record(f"{kind.kind}/{name}/manifest.json", kind, name=name)

    def open(self, kind: type[Kind], ref: str) -> Kind:
        artefact = self.find(kind, ref)
        if artefact is None:
            raise InputError(
                f'"{ref}" names no finished {kind.kind} in {self._folder.uri}. Pass what the {kind.kind} stage printed.'
            )
        return artefact

    def names(self, kind: type[Artefact]) -> list[str]:
        """Oldest cutoff first, unfinished artefacts included."""
        return self._folder.names(kind.kind)

    def latest(self, kind: type[Kind], fits: Callable[[Kind], bool], before: str = "~") -> Kind | None:
        """The artefact that `fits` with the latest cutoff, among those whose name sorts before `before`."""
        found = (self.find(kind, name) for name in reversed(self.names(kind)) if name < before)
        return next((artefact for artefact in found if artefact and fits(artefact)), None)

    def lineage(self, version: str | None) -> Lineage:
        return self.ancestors(self.find(Quotas, version))

    def ancestors(self, artefact: Artefact | None) -> Lineage:
        by_kind: dict[str, Any] = {}
        while artefact:
            by_kind[artefact.kind] = artefact
            artefact = self.find(artefact.made_from, artefact.source) if artefact.made_from else None
        return Lineage(**by_kind)

    def inputs_of(self, quotas: Quotas, arm: str) -> Lineage:
        """What one arm's quotas were made from."""
        ref = quotas.policies[arm].scores
        return self.ancestors(self.find(Scores, ref) or self.find(Decisions, ref))

    # Reading

    def data_uri(self, artefact: Artefact | Attempt) -> str:
        """For Spark."""
        return f"{self._folder.uri}/{artefact.ref}/{artefact.attempt}"

    def data_files(self, artefact: Artefact | Attempt, part: int | None = None) -> list[str]:
        """For pyarrow, on `self.files`."""
        folder = f"{artefact.ref}/{artefact.attempt}" + ("" if part is None else f"/part={part}")
        return sorted(file.path for file in self._folder.entries(folder, recursive=True) if file.extension == "parquet")

    def count_rows(self, artefact: Artefact | Attempt) -> int:
        from pyarrow import parquet

        return sum(parquet.read_metadata(file, filesystem=self.files).num_rows for file in self.data_files(artefact))

    # Writing

    def begin(
        self, kind: type[Artefact], name: str, origin: Cutoff | Artefact, started: float | None = None
    ) -> Attempt:
        """`origin` is the artefact that it is made from or, if there is none, its cutoff."""
        cutoff, source = (origin.instant, None) if isinstance(origin, Cutoff) else (origin.cutoff, origin.name)
        ref, attempt = f"{kind.kind}/{name}", secrets.token_hex(4)
        return Attempt(ref, name, attempt, started or time.time(), cutoff, origin.day, origin.ends_day, source)

    def commit(self, artefact: Kind) -> Kind:
        self._folder.write_record(f"{artefact.ref}/manifest.json", artefact)
        return artefact

    def discard(self, kind: type[Artefact], name: str) -> None:
        # The manifest goes first, so that an interrupted deletion leaves nothing that looks finished.
        self._folder.delete(f"{kind.kind}/{name}/manifest.json")
        self._folder.delete_folder(f"{kind.kind}/{name}")

    # Tickets

    def stamp(self, artefact: Artefact, ticket: int) -> None:
        """Record that the round with `ticket` found the artefact up to date."""
        if ticket > self.ticket(artefact):
            self._folder.write_record(f"{artefact.ref}/ticket.json", _Ticket(ticket=ticket))

    def ticket(self, artefact: Artefact) -> int:
        stamped = self._folder.read_record(f"{artefact.ref}/ticket.json", _Ticket)
        return stamped.ticket if stamped else 0

    def last_used(self, kind: type[Artefact], name: str) -> float:
        """In epoch seconds. Every use rewrites the ticket, and an unfinished artefact has only its data to go by."""
        ticket = self.files.get_file_info(self._folder.path(f"{kind.kind}/{name}/ticket.json"))
        files = [ticket] if ticket.is_file else self._folder.entries(f"{kind.kind}/{name}", recursive=True)
        return max((file.mtime.timestamp() for file in files if file.mtime), default=time.time())
