"""All that the pipeline keeps on disk, but for artefacts. Only this package and that one build paths in the workdir."""

from pathlib import Path

from pyarrow import fs

from pipeline.errors import InputError
from pipeline.workdir.bundles import BundleRegistry
from pipeline.workdir.erasures import Erasures
from pipeline.workdir.folder import Folder
from pipeline.workdir.ledger import Ledger
from pipeline.workdir.reports import Reports
from pipeline.workdir.scorecards import Scorecards
from pipeline.workdir.scratch import Checkpoints, Replies
from pipeline.workdir.surveys import Surveys
from pipeline.workdir.texts import Texts


class Workdir:
    def __init__(self, location: str) -> None:
        self.folder = folder = Folder(location)
        self.uri, self.location = folder.uri, folder.location
        self.erasures = Erasures(folder)
        self.bundles = BundleRegistry(folder)
        self.ledger = Ledger(folder)
        self.reports = Reports(folder, self.erasures)
        self.scorecards = Scorecards(folder)
        self.surveys = Surveys(folder, self.erasures)
        self.checkpoints = Checkpoints(folder)
        self.replies = Replies(folder, self.erasures)
        self.texts = Texts(folder, self.erasures)

    def probe_clock(self) -> float:
        """In epoch seconds, by the clock that dates the workdir's files."""
        return self.folder.probe_clock()

    def confirm_access(self) -> None:
        """Every use does this too. Asking first spares starting work that could not even record its failure."""
        self.folder.confirm_access()

    def lab(self, kind: str) -> BundleRegistry:
        """The bundles of one of the lab's models, with a current one of their own."""
        return BundleRegistry(Folder(f"{self.folder.location}/lab/{kind}"), needs=())

    def discard_embedded_redis_data(self) -> None:
        self.folder.delete("redis/dump.rdb")

    def embedded_redis_folder(self) -> Path:
        if not isinstance(self.folder.files, fs.LocalFileSystem):
            raise InputError('redis.url = "embedded" needs a workdir on the local disk. Give a redis:// URL instead.')
        return Path(self.folder.path("redis"))
