"""Everything that the pipeline keeps on disk. No other module builds a path inside the workdir.

An artefact is immutable and named by its cutoff and a hash of its inputs. Each attempt writes its own data folder
and then the manifest that points to it, so a half-written artefact does not exist as far as readers can tell.
"""

import contextlib
import hashlib
import json
import re
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pyarrow import fs

from pipeline.errors import InputError
from pipeline.folder import FORMAT, Folder

Json = dict[str, Any]

_SOURCE_KIND = {"quotas": "scores", "decisions": "scores", "scores": "sequences"}
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")


def digest(*inputs: object) -> str:
    """A short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Artefact:
    kind: str  # its folder in the workdir, such as "scores"
    name: str
    manifest: Json

    @property
    def ref(self) -> str:
        """What one stage hands to the next."""
        return f"{self.kind}/{self.name}"

    def __getitem__(self, key: str) -> Any:
        return self.manifest[key]

    def built_under(self, ticket: int) -> bool:
        """Whether the attempt that holds `ticket` made it, rather than found it."""
        return self["finished"] * 1e6 >= ticket


class Workdir(Folder):
    # Artefacts

    def find(self, kind: str, name: str) -> Artefact | None:
        manifest = self._read_json(f"{kind}/{name}/manifest.json")
        return None if manifest is None else Artefact(kind, name, manifest)

    def open(self, kind: str, ref: str) -> Artefact:
        name = ref.removeprefix(f"{kind}/")
        artefact = self.find(kind, name) if _PLAIN_NAME.fullmatch(name) else None
        if artefact is None:
            raise InputError(f'"{ref}" names no finished {kind} in {self.uri}. Pass what the {kind} stage printed.')
        return artefact

    def names(self, kind: str) -> list[str]:
        """Oldest cutoff first, unfinished artefacts included."""
        return self._list(kind)

    def latest(self, kind: str, fits: Callable[[Artefact], bool], before: str = "~") -> Artefact | None:
        """The artefact that `fits` with the latest cutoff, among those whose name sorts before `before`."""
        found = (self.find(kind, name) for name in reversed(self.names(kind)) if name < before)
        return next((artefact for artefact in found if artefact and fits(artefact)), None)

    def lineage(self, version: str) -> dict[str, Artefact]:
        """A version's quotas, scores and sequences, as far as they exist."""
        return self.ancestors(self.find("quotas", version) if version else None)

    def ancestors(self, artefact: Artefact | None) -> dict[str, Artefact]:
        """The artefact and what it was made from, by kind."""
        found = {}
        while artefact:
            found[artefact.kind], source = artefact, artefact.manifest.get("source")
            artefact = self.find(_SOURCE_KIND[artefact.kind], source) if source else None
        return found

    def inputs_of(self, quotas: Artefact, arm: str) -> dict[str, Artefact]:
        """What one arm's quotas were made from, as far as it exists."""
        return self.ancestors(self.find(*quotas["policies"][arm]["scores"].split("/")))

    def new_attempt(self, kind: str, name: str, **facts: Any) -> Artefact:
        """A place to write data that nobody reads until `commit`."""
        return Artefact(kind, name, {"attempt": secrets.token_hex(4), "started": time.time()} | facts)

    def commit(self, attempt: Artefact, **facts: Any) -> Artefact:
        self._write_json(f"{attempt.ref}/manifest.json", attempt.manifest | facts | {"finished": time.time()})
        return self.open(attempt.kind, attempt.ref)

    def data_uri(self, artefact: Artefact) -> str:
        """For Spark."""
        return f"{self.uri}/{artefact.ref}/{artefact['attempt']}"

    def data_files(self, artefact: Artefact, part: int | None = None) -> list[str]:
        """For pyarrow, on `self.files`."""
        folder = f"{artefact.ref}/{artefact['attempt']}" + ("" if part is None else f"/part={part}")
        found = self.files.get_file_info(fs.FileSelector(self._path(folder), allow_not_found=True, recursive=True))
        return sorted(file.path for file in found if file.extension == "parquet")

    def count_rows(self, artefact: Artefact) -> int:
        from pyarrow import parquet

        return sum(parquet.read_metadata(file, filesystem=self.files).num_rows for file in self.data_files(artefact))

    def discard(self, kind: str, name: str) -> None:
        # The manifest goes first, so that an interrupted deletion leaves nothing that looks finished.
        self._delete(f"{kind}/{name}/manifest.json")
        with contextlib.suppress(FileNotFoundError):
            self.files.delete_dir(self._path(f"{kind}/{name}"))

    def stamp(self, artefact: Artefact, ticket: int) -> None:
        """Record that an attempt holding `ticket` found the artefact up to date."""
        if ticket > self.ticket(artefact):
            self._write_json(f"{artefact.ref}/ticket.json", {"ticket": ticket})

    def ticket(self, artefact: Artefact) -> int:
        return (self._read_json(f"{artefact.ref}/ticket.json") or {}).get("ticket", 0)

    def last_used(self, kind: str, name: str) -> float:
        """In epoch seconds. Every use rewrites the ticket, and an unfinished artefact has only its data to go by."""
        ticket = self.files.get_file_info(self._path(f"{kind}/{name}/ticket.json"))
        everything = fs.FileSelector(self._path(f"{kind}/{name}"), allow_not_found=True, recursive=True)
        files = [ticket] if ticket.is_file else self.files.get_file_info(everything)
        return max((file.mtime.timestamp() for file in files if file.mtime), default=time.time())

    def forget(self, folder: Literal["surveys", "reports"], before: float) -> None:
        found = self.files.get_file_info(fs.FileSelector(self._path(folder), allow_not_found=True))
        for file in sorted(found, key=lambda file: file.mtime)[:-1]:
            if file.mtime.timestamp() < before:
                self._delete(f"{folder}/{file.base_name}")

    # Surveys: what a partition of the click log held, by the hash of its file listing

    def survey(self, key: str) -> Json | None:
        return self._read_json(f"surveys/{key}.json")

    def save_survey(self, key: str, survey: Json) -> None:
        self._write_json(f"surveys/{key}.json", survey)

    # Bundles

    def bundle_ids(self) -> list[str]:
        return [name for name in self._list("bundles") if self.bundle_file(name, "bundle.json")]

    def bundle_file(self, bundle_id: str, file: str) -> bytes | None:
        return self._read(f"bundles/{bundle_id}/{file}") if _PLAIN_NAME.fullmatch(bundle_id) else None

    def save_bundle(self, bundle_id: str, files: dict[str, bytes]) -> None:
        """Files are written in order, so the last one marks the bundle as whole."""
        for file, content in files.items():
            self._write(f"bundles/{bundle_id}/{file}", content)

    def current_bundle(self) -> str | None:
        return (self._read_json("served/bundle.json") or {}).get("bundle")

    def set_current_bundle(self, bundle_id: str | None) -> None:
        self._write_json("served/bundle.json", {"bundle": bundle_id})

    def lab(self, kind: str) -> "Workdir":
        """Where the bundles of one of the lab's models are kept, with a current one of their own."""
        return Workdir(f"{self.uri.removeprefix('file://')}/lab/{kind}")

    def checkpoint(self, run: str) -> bytes | None:
        return self._read(f"checkpoints/{run}-v{FORMAT}.safetensors")

    def set_checkpoint(self, run: str, checkpoint: bytes | None) -> None:
        if checkpoint:
            self._write(f"checkpoints/{run}-v{FORMAT}.safetensors", checkpoint)
        else:
            self._delete(f"checkpoints/{run}-v{FORMAT}.safetensors")

    def save_evaluation(self, name: str, page: str) -> str:
        self._write(f"evaluations/{name}.html", page.encode())
        return f"{self.uri.removeprefix('file://')}/evaluations/{name}.html"

    # What was served

    def record_swap(self, pointer: Json) -> None:
        record = f"served/swaps/{pointer['live_since']}-{pointer['copy']}.json"
        if self._read(record) is None:
            self._write_json(record, {"pointer": pointer})

    def swaps(self) -> Iterator[Json]:
        """The pointers that were live, the latest first."""
        records = (self._read_json(f"served/swaps/{name}") for name in reversed(self._list("served/swaps")))
        return (record["pointer"] for record in records if record)

    def hold(self) -> Json | None:
        return self._read_json("served/hold.json")

    def set_hold(self, hold: Json | None) -> None:
        self._set_json("served/hold.json", hold)

    def experiment(self) -> Json | None:
        return self._read_json("served/experiment.json")

    def set_experiment(self, experiment: Json | None) -> None:
        self._set_json("served/experiment.json", experiment)

    # Reports

    def save_report(self, report: Json) -> None:
        self._write_json(f"reports/{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{report['outcome']}.json", report)

    def last_report(self) -> Json | None:
        return next((self._read_json(f"reports/{name}") for name in self._list("reports")[-1:]), None)

    def save_metrics(self, text: bytes) -> None:
        self._write("metrics/feedquota.prom", text)

    # Replies: how a stage started by a launcher answers the task that waits for it

    def save_reply(self, name: str, reply: Json) -> None:
        self._write_json(f"replies/{digest(name)}.json", reply)

    def take_reply(self, name: str) -> Json | None:
        reply = self._read_json(f"replies/{digest(name)}.json")
        self._delete(f"replies/{digest(name)}.json")
        return reply

    def embedded_redis_folder(self) -> Path:
        if not isinstance(self.files, fs.LocalFileSystem):
            raise InputError('redis.url = "embedded" needs a workdir on the local disk. Give a redis:// URL instead.')
        return Path(self._path("redis"))
