"""What the stages store.

An artefact is named by its cutoff and a hash of its inputs. Each attempt writes its own data folder and then the
manifest that points to it, so a half-written artefact does not exist as far as readers can tell.

`find`, `peek`, `manifests` and the lineages give manifests alone. Whatever goes on to read the data gets the artefact
from `open`, `reusable` or `checked`, which prove its files and take erased users out of them.
"""

import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby
from typing import Any, TypeVar, cast

from pyarrow import fs

from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.digest import digest
from pipeline.errors import Damaged, InputError
from pipeline.workdir import deltas, mending
from pipeline.workdir.data_files import DataFiles
from pipeline.workdir.erased import Erased
from pipeline.workdir.erasures import Erasures, Overtaken
from pipeline.workdir.folder import Folder, is_plain_name
from pipeline.workdir.manifests import MOST_DELTAS, Artefact, Decisions, Quotas, Scores, Sequences
from pipeline.workdir.tally import tally

Kind = TypeVar("Kind", bound=Artefact)

_REBUILD = "Restore it, or run its round again, which rebuilds it."
_OWN_MANIFEST = "_manifest.json"  # a copy in the attempt's folder, which no other attempt overwrites


def cutoff_label(name: str) -> str:
    """Of the artefact with that name. It sorts before every name at its cutoff."""
    return name.partition("-")[0]


def name_after(source: str, *inputs: object) -> str:
    """For what is made from the artefact named `source` and from `inputs`."""
    return f"{cutoff_label(source)}-{digest(source, *inputs)}"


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
    erased_through: int
    below: Artefact | None = None  # what it is a delta over

    @property
    def folder(self) -> str:
        return f"{self.ref}/{self.attempt}"

    def finish(self) -> dict[str, Any]:
        """The fields that every kind of manifest has, but for `users`."""
        return vars(self) | {"finished": time.time(), "base": self.below.name if self.below else None}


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


class Artefacts:
    def __init__(self, folder: Folder, erasures: Erasures) -> None:
        self._folder, self._erasures = folder, erasures
        self.data = DataFiles(folder)
        self._proven: dict[str, Any] = {}  # by attempt folder, so that a command reads each for its checksums once

    @property
    def files(self) -> fs.FileSystem:
        return self._folder.files

    # Manifests

    def names(self, kind: type[Artefact]) -> list[str]:
        """Oldest cutoff first, unfinished artefacts included."""
        return self._folder.names(kind.kind)

    def find(self, kind: type[Kind], name: str | None) -> Kind | None:
        """By its name or its reference."""
        name = (name or "").removeprefix(f"{kind.kind}/")
        if not is_plain_name(name):
            return None
        return self._folder.read_record(f"{kind.kind}/{name}/manifest.json", kind, _REBUILD, name=name)

    def require(self, kind: type[Kind], ref: str) -> Kind:
        if artefact := self.find(kind, ref):
            return artefact
        name = ref.removeprefix(f"{kind.kind}/")
        if name in self.names(kind):
            fault = f"{self._folder.place(f'{kind.kind}/{name}/manifest.json')} is missing"
            raise Damaged(fault, _REBUILD)
        raise InputError(
            f'"{ref}" names no finished {kind.kind} in {self._folder.uri}. Pass what the {kind.kind} stage printed.'
        )

    def peek(self, kind: type[Kind], ref: str | None) -> Kind | None:
        """For an artefact that was finished once, and that can be done without. Damage is only a warning."""
        try:
            return self.require(kind, ref) if ref and ref.rpartition("/")[2] in self.names(kind) else None
        except Damaged as damage:
            self._folder.pass_over(damage.fault)
            return None

    def manifests(self, kind: type[Kind], before: str = "~") -> Iterator[Kind]:
        """Those that can be read, the latest cutoff first, among the artefacts whose name sorts before `before`."""
        names = (name for name in reversed(self.names(kind)) if name < before)
        read = (self._folder.read_if_sound(f"{kind.kind}/{name}/manifest.json", kind, name=name) for name in names)
        return filter(None, read)

    def lineage(self, version: str | None) -> Lineage:
        return self.ancestors(self.peek(Quotas, version))

    def ancestors(self, artefact: Artefact | None) -> Lineage:
        by_kind: dict[str, Any] = {}
        while artefact:
            by_kind[artefact.kind] = artefact
            artefact = self.peek(artefact.made_from, artefact.source) if artefact.made_from else None
        return Lineage(**by_kind)

    def inputs_of(self, quotas: Quotas, arm: str) -> Lineage:
        """What one arm's quotas were made from."""
        ref = quotas.policies[arm].scores
        return self.ancestors(self.peek(Scores if ref.startswith(Scores.kind) else Decisions, ref))

    def snapshot_behind(self, artefact: Artefact) -> Sequences | None:
        """For what must not go on without it. Only a team's own scores, and what is made from them, have none."""
        while artefact.made_from and artefact.source:
            artefact = self.require(artefact.made_from, artefact.source)
        return artefact if isinstance(artefact, Sequences) else None

    # Artefacts that are fit to read

    def open(self, kind: type[Kind], ref: str) -> Kind:
        return self.checked(self.require(kind, ref))

    def reusable(self, kind: type[Kind], name: str) -> Kind | None:
        """None if it has to be built, which for a damaged one comes with a warning."""
        try:
            found = self.find(kind, name)
            return self.checked(found) if found else None
        except Damaged as damage:
            self._folder.pass_over(damage.fault)
            return None

    def latest_reusable(self, kind: type[Kind], fits: Callable[[Kind], bool], before: str = "~") -> Kind | None:
        """Of several at one cutoff, the last built."""
        for _, at_cutoff in groupby(filter(fits, self.manifests(kind, before)), lambda artefact: artefact.cutoff):
            for artefact in sorted(at_cutoff, key=lambda artefact: -artefact.finished):
                if found := self.reusable(kind, artefact.name):
                    return found
        return None

    def base_for_delta(self, kind: type[Kind], name: str, fits: Callable[[Kind], bool]) -> Kind | None:
        """The latest that fits and has room for another delta. Its cutoff is earlier, so no chain can be a loop."""
        before = cutoff_label(name)
        while (found := self.latest_reusable(kind, fits, before)) and len(found.layers) > MOST_DELTAS:
            before = cutoff_label(found.layers[1].name)
        return found

    def checked(self, artefact: Kind) -> Kind:
        """The artefact, once its files and those of its bases have proved whole and hold no erased user."""
        self._erasures.confirm(artefact.erased_through)
        is_outdated = artefact.erased_through < self._erasures.latest
        try:
            below = self._base_of(artefact)
            if artefact.folder not in self._proven:
                proven = artefact.changed(files=self.data.verify(artefact, strays_matter=not is_outdated))
                self._proven[artefact.folder] = self._counted(proven) if artefact.files is None else proven
            proven = self._proven[artefact.folder].changed(below=below)
            return self._mended(proven) if is_outdated else proven
        except (Damaged, FileNotFoundError):
            # Another command may have mended it, and deleted these files.
            self._erasures.confirm()
            newer = self.find(type(artefact), artefact.name)
            if newer and newer.attempt == artefact.attempt:
                newer = self._put_back_overwritten(artefact) if is_outdated else None
            if newer is None:
                raise
            return self.checked(newer)

    def _base_of(self, artefact: Kind) -> Kind | None:
        if artefact.base is None:
            return None
        base = cast(Kind | None, artefact.below) or self.find(type(artefact), artefact.base)
        if base is None or base.recipe != artefact.recipe:
            manifest = self._folder.place(f"{artefact.kind}/{artefact.base}/manifest.json")
            fault = "is missing" if base is None else "was built again with other settings"
            raise Damaged(f"{manifest} {fault}, and {artefact.ref} is a delta over it", _REBUILD)
        return self.checked(base)

    def data_uri(self, artefact: Artefact | Attempt) -> str:
        """For Spark to write to. A delta's own files are not all its rows: `tables.py` reads them all."""
        return f"{self._folder.uri}/{artefact.folder}"

    def data_files(self, artefact: Artefact) -> list[str]:
        """For pyarrow, on `self.files`. What may be a delta is read through `deltas.py`."""
        return [self._folder.path(f"{artefact.folder}/{name}") for name in self.data.names(artefact)]

    # Writing

    def begin(
        self,
        kind: type[Kind],
        name: str,
        origin: Cutoff | Artefact,
        started: float | None = None,
        over: Kind | None = None,
    ) -> Attempt:
        """`origin` is the artefact that it is made from or, if there is none, its cutoff. A delta is `over` a base."""
        cutoff, source = (origin.instant, None) if isinstance(origin, Cutoff) else (origin.cutoff, origin.name)
        identity = f"{kind.kind}/{name}", name, self._new_attempt(), started or time.time()
        return Attempt(*identity, cutoff, origin.day, origin.ends_day, source, self._erasures.stamp(), over)

    def count_rows(self, attempt: Attempt) -> int:
        return self.data.count_rows(attempt.folder)

    def commit(self, artefact: Kind, *, is_counted: bool = False) -> Kind:
        if artefact.erased_through < self._erasures.latest:
            raise Overtaken
        try:
            sealed = artefact.changed(files=self.data.seal(artefact.folder))
        finally:
            self._erasures.confirm()  # or an erasure may have deleted some of the files first
        sealed = sealed if is_counted else self._counted(sealed)
        if sealed.erased_through:
            self._folder.write_record(f"{artefact.folder}/{_OWN_MANIFEST}", sealed)
        self._folder.write_record(f"{artefact.ref}/manifest.json", sealed)
        self._erasures.confirm()  # an erasure in between may have taken this for an unfinished attempt
        self._proven[artefact.folder] = sealed
        return sealed

    def withdraw(self, kind: type[Artefact], name: str) -> None:
        """Make it unfinished."""
        self._folder.delete(f"{kind.kind}/{name}/manifest.json")

    def discard(self, kind: type[Artefact], name: str) -> None:
        self.withdraw(kind, name)  # first, so that an interrupted deletion leaves nothing that looks finished
        self._folder.delete_folder(f"{kind.kind}/{name}")

    def _counted(self, artefact: Kind) -> Kind:
        if artefact.below:
            artefact = artefact.changed(users=artefact.below.users + deltas.growth(self.data, artefact))
        return cast(Kind, tally(self.data, artefact).quotas) if isinstance(artefact, Quotas) else artefact

    # Erasure

    def users_among(self, artefact: Artefact, erased: Erased) -> list[str]:
        found = mending.find_users(self._folder, artefact.folder, self.data.names(artefact), erased)
        return [user for in_file in found for user in in_file.users]

    def outdated_attempts(self, kind: type[Artefact], name: str) -> list[str]:
        """The folders, finished or not, of the attempts that do not obey every erasure."""
        return [folder for folder in self._attempts(kind, name) if _stamp_of(folder) < self._erasures.latest]

    def discard_outdated_attempts(self, kind: type[Artefact], name: str) -> None:
        """But for those that obey as much as the manifest, one of which has to be mended or discarded first."""
        named = self._folder.read_if_sound(f"{kind.kind}/{name}/manifest.json", kind, name=name)
        for folder in self.outdated_attempts(kind, name):
            if named is None or _stamp_of(folder) < named.erased_through:
                self._folder.delete_folder(folder)

    def _attempts(self, kind: type[Artefact], name: str) -> list[str]:
        entries = self._folder.entries(f"{kind.kind}/{name}")
        return [f"{kind.kind}/{name}/{entry.base_name}" for entry in entries if not entry.is_file]

    def _new_attempt(self) -> str:
        stamp = self._erasures.stamp()
        return f"{secrets.token_hex(4)}-{stamp}" if stamp else secrets.token_hex(4)

    def _mended(self, artefact: Kind) -> Kind:
        """A new attempt under the same name. Nobody else's row changes."""
        erased = self._erasures.beyond(artefact.erased_through)
        found = mending.find_users(self._folder, artefact.folder, self.data.names(artefact), erased)
        users = [user for in_file in found for user in in_file.users]
        if isinstance(artefact, Sequences):
            self._extend_late_erasures(artefact, erased, users)
        attempt, stamp = self._new_attempt(), self._erasures.latest
        mended = artefact.changed(attempt=attempt, users=artefact.users - len(users), erased_through=stamp)
        mending.copy_without(self._folder, artefact.folder, mended.folder, found)
        mended = self.commit(mended)
        self._folder.delete_folder(artefact.folder)
        return mended

    def _extend_late_erasures(self, snapshot: Sequences, erased: Erased, users: list[str]) -> None:
        """An erasure that landed late takes later clicks out of the snapshot, which a rebuild must leave out too."""
        cutoff = epoch_ms(snapshot.cutoff)
        late = [user for user, instant in zip(users, erased.instants_of(users), strict=True) if instant < cutoff]
        if late and cutoff <= (now := round(self._folder.now() * 1000)):
            cutoffs = (epoch_ms(other.cutoff) for other in self.manifests(Sequences))
            self._erasures.record(late, max([cutoff, *(other for other in cutoffs if other <= now)]))
            raise Overtaken

    def _put_back_overwritten(self, artefact: Kind) -> Kind | None:
        """A command that an erasure overtook may write its manifest over that of an attempt which obeys more."""
        kind, name = type(artefact), artefact.name
        for folder in sorted(self._attempts(kind, name), key=_stamp_of, reverse=True):
            newer = self._folder.read_if_sound(f"{folder}/{_OWN_MANIFEST}", kind, name=name)
            if newer and newer.erased_through > artefact.erased_through:
                self._folder.write_record(f"{artefact.ref}/manifest.json", newer)
                return newer
        self._erasures.confirm()
        return None


def _stamp_of(attempt_folder: str) -> int:
    stamp = attempt_folder.rpartition("/")[2].partition("-")[2]
    return int(stamp) if stamp.isdecimal() else 0
