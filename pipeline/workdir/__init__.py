"""Everything that the pipeline keeps on disk. No other package builds a path inside the workdir."""

from pathlib import Path

from pyarrow import fs

from pipeline.errors import InputError
from pipeline.workdir.artefacts import Artefacts
from pipeline.workdir.bundles import Shelf
from pipeline.workdir.erasures import Erasures
from pipeline.workdir.folder import Folder
from pipeline.workdir.ledger import Ledger
from pipeline.workdir.reports import Reports
from pipeline.workdir.scorecards import Scorecards
from pipeline.workdir.scratch import Checkpoints, Replies
from pipeline.workdir.surveys import Surveys
from pipeline.workdir.texts import Texts
from pipeline.workdir.tickets import Tickets


class Workdir:
    def __init__(self, location: str) -> None:
        self._folder = folder = Folder(location)
        self.uri, self.location = folder.uri, folder.location
        self.erasures = Erasures(folder)
        self.artefacts = Artefacts(folder, self.erasures)
        self.tickets = Tickets(folder)
        self.bundles = Shelf(folder)
        self.ledger = Ledger(folder)
        self.reports = Reports(folder, self.erasures)
        self.scorecards = Scorecards(folder)
        self.surveys = Surveys(folder, self.erasures)
        self.checkpoints = Checkpoints(folder)
        self.replies = Replies(folder, self.erasures)
        self.texts = Texts(folder, self.erasures)

    def now(self) -> float:
        """In epoch seconds, by the clock that dates the workdir's files."""
        return self._folder.now()

    def confirm_access(self) -> None:
        """Every use does this too. Asking first spares starting work that could not even record its failure."""
        self._folder.confirm_access()

    def lab(self, kind: str) -> Shelf:
        """The bundles of one of the lab's models, with a current one of their own."""
        return Shelf(Folder(f"{self._folder.location}/lab/{kind}"), needs=())

    def discard_embedded_redis_data(self) -> None:
        self._folder.delete("redis/dump.rdb")

    def embedded_redis_folder(self) -> Path:
        if not isinstance(self._folder.files, fs.LocalFileSystem):
            raise InputError('redis.url = "embedded" needs a workdir on the local disk. Give a redis:// URL instead.')
        return Path(self._folder.path("redis"))
