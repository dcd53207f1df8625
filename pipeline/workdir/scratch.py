"""Files that last only as long as the command that needs them."""

from pipeline.digest import digest
from pipeline.records import Record
from pipeline.workdir.folder import FORMAT, Folder


class Checkpoints:
    """Each unfinished training run's state after its last whole epoch."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def find(self, run: str) -> bytes | None:
        return self._folder.read(self._file(run))

    def save(self, run: str, checkpoint: bytes) -> None:
        self._folder.write(self._file(run), checkpoint)

    def discard(self, run: str) -> None:
        self._folder.delete(self._file(run))

    @staticmethod
    def _file(run: str) -> str:
        return f"checkpoints/{run}-v{FORMAT}.safetensors"


class Reply(Record):
    exit_code: int
    text: str


class Replies:
    """How a command that a launcher started answers the task that waits for it."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def save(self, name: str, reply: Reply) -> None:
        self._folder.write_record(self._file(name), reply)

    def take(self, name: str) -> Reply | None:
        reply = self._folder.read_record(self._file(name), Reply)
        self._folder.delete(self._file(name))
        return reply

    @staticmethod
    def _file(name: str) -> str:
        return f"replies/{digest(name)}.json"
