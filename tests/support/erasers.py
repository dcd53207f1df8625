"""Erasures in processes of their own. They are forked from one that has done the imports, so twenty start at once."""

import multiprocessing
from unittest import mock

from pipeline.feed import Feed
from pipeline.operations.erase import erase
from pipeline.workdir.folder import Folder

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__, "pandas"])


def is_an_erasure(file):
    return file.startswith("served/erasures/") and file.endswith(".parquet")


def start_erasure(config, user, frozen=None, thawed=None):
    """With the two events, it stops just before it writes its record."""
    process = PROCESSES.Process(target=_erase, args=(config, user, frozen, thawed), daemon=True)
    process.start()
    return process


def _erase(config, user, frozen, thawed):
    write = Folder.write

    def write_late(folder, file, content):
        if frozen and is_an_erasure(file):
            frozen.set()
            thawed.wait()
        write(folder, file, content)

    with mock.patch.object(Folder, "write", write_late):
        erase(Feed.open(config), [user])
