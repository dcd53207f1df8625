"""Files that last only as long as the command that needs them."""

import zlib

from safetensors import SafetensorError, deserialize

from pipeline.digest import digest
from pipeline.records import Record
from pipeline.workdir.erasures import Erasures, Redact
from pipeline.workdir.folder import FORMAT, Folder

_LONGEST_QUEUE_SECONDS = 30 * 86400


class Checkpoints:
    """Each unfinished training run's state after its last whole epoch."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def find(self, run: str) -> bytes | None:
        for name in self._names(run):
            content = self._folder.read(f"checkpoints/{name}") or b""
            if name == self._name(run, content) or (name == f"{run}-v{FORMAT}.safetensors" and _loads(content)):
                return content
            self._folder.pass_over(f"{self._folder.place(f'checkpoints/{name}')} is damaged")
        return None

    def save(self, run: str, checkpoint: bytes) -> None:
        earlier = self._names(run)
        name = self._name(run, checkpoint)
        self._folder.write(f"checkpoints/{name}", checkpoint)
        for other in set(earlier) - {name}:
            self._folder.delete(f"checkpoints/{other}")

    def discard(self, run: str = "") -> None:
        """Delete a run's checkpoints, and by default every run's."""
        for name in self._names(run):
            self._folder.delete(f"checkpoints/{name}")

    def __len__(self) -> int:
        return len(self._names(""))

    def _names(self, run: str) -> list[str]:
        return [name for name in self._folder.names("checkpoints") if name.startswith(run)]

    @staticmethod
    def _name(run: str, checkpoint: bytes) -> str:
        return f"{run}-v{FORMAT}.{zlib.crc32(checkpoint):08x}.safetensors"


def _loads(checkpoint: bytes) -> bool:
    """Whether it can be read. That is all there is to go by for release 0.1's, whose names have no checksum."""
    try:
        return bool(deserialize(checkpoint))
    except SafetensorError:
        return False


class Reply(Record):
    exit_code: int
    text: str


class Replies:
    """How a command that a launcher started answers the task that waits for it."""

    def __init__(self, folder: Folder, erasures: Erasures) -> None:
        self._folder, self._erasures = folder, erasures

    def save(self, name: str, reply: Reply) -> None:
        def write(redact: Redact) -> None:
            self._folder.write_record(self._file(name), reply.changed(text=redact(reply.text)))

        if reply.exit_code:
            self._erasures.write_error(write)
        else:
            self._folder.write_record(self._file(name), reply)

    def take(self, name: str) -> Reply | None:
        reply = self._folder.read_record(self._file(name), Reply)
        self._folder.delete(self._file(name))
        return reply

    def call_off(self, name: str) -> None:
        """Tell the command that nobody waits for it. It may not even have started yet."""
        self._folder.write(f"called_off/{digest(name)}", b"")
        self._folder.delete_older("called_off", self._folder.probe_clock() - _LONGEST_QUEUE_SECONDS)

    def is_called_off(self, name: str) -> bool:
        return self._folder.has(f"called_off/{digest(name)}")

    def redact(self, redact: Redact) -> None:
        """Take the users out of the replies. A task may still wait for one, so it stays unless it cannot be read."""
        for file in self._folder.files_in("replies"):
            reply = self._folder.read_if_sound(file, Reply)
            if reply is None:
                self._folder.delete(file)
            elif redact(reply.text) != reply.text:
                self._folder.write_record(file, reply.changed(text=redact(reply.text)))

    @staticmethod
    def _file(name: str) -> str:
        return f"replies/{digest(name)}.json"
