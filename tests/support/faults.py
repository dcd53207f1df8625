"""Bad days for a workdir and a Redis, and a search of both."""

import errno
import os
import re
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq
import redis

from pipeline.workdir.folder import Folder

DAMAGES = ["deleted", "cut short", "flipped"]
THOROUGH = int(os.environ.get("THOROUGH", "0"))  # how many times longer than usual the searching tests run

_RUNBOOK = (Path(__file__).parents[2] / "docs/runbook.md").read_text()
PUBLISHER_ACL, READER_ACL = (
    re.search(rf"^{user} +(~.+)", _RUNBOOK, re.MULTILINE)[1] for user in ("publisher", "reader")
)


def with_least_rights(server):
    """A URL for the pipeline."""
    server.client.execute_command("ACL", "SETUSER", "publisher", "on", ">secret", *PUBLISHER_ACL.split())
    return server.url.replace("//", "//publisher:secret@")


def files_of(site):
    return sorted(file for file in (site.folder / "var").rglob("*") if file.is_file() and file.stat().st_size)


def damage(file, how, where=0.5):
    content = bytearray(file.read_bytes())
    place = int(len(content) * where)
    content[place] ^= 1
    if how == "deleted":
        file.unlink()
    else:
        file.write_bytes(content[:place] if how == "cut short" else content)


@contextmanager
def full_disk():
    with mock.patch.object(Folder, "sync", side_effect=OSError(errno.ENOSPC, "")):
        yield


def dump_redis(server):
    """The keys that are there to stay."""
    with redis.Redis(port=server.port) as client:
        return {key: client.dump(key) for key in client.scan_iter(count=1000) if client.pttl(key) == -1}


def restore_redis(server, keys):
    commands = server.client.pipeline().flushall()
    for key, value in keys.items():
        commands.restore(key, 0, value)
    commands.execute()


class Backup:
    """Of a site's workdir and its Redis."""

    def __init__(self, site, server):
        self._workdir = site.folder / "var"
        self._copy = shutil.copytree(self._workdir, site.folder / "backup")
        self._server = server
        self._keys = dump_redis(server)

    def restore_redis(self):
        restore_redis(self._server, self._keys)

    def restore(self):
        shutil.rmtree(self._workdir)
        shutil.copytree(self._copy, self._workdir)
        self.restore_redis()


def places_naming(user, site, server):
    """Every file and key that has the id anywhere in it."""
    places = []
    for file in files_of(site):
        content = file.read_bytes()
        with suppress(OSError, ValueError):
            content += str(pq.ParquetFile(file).read().to_pydict()).encode()
        if user.encode() in content:
            places.append(str(file))
    for key in server.client.scan_iter():
        stored = server.client.hgetall(key) if server.client.type(key) == "hash" else server.client.get(key)
        if user in f"{key}{stored}":
            places.append(key)
    return places
