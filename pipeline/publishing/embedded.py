"""A private redis-server that runs while a command needs it, and keeps its data in a folder."""

import fcntl
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from pipeline.errors import FeedquotaError


@contextmanager
def embedded_redis(folder: Path, *, persist: bool = True) -> Iterator[str]:
    """Yields the server's URL. Commands take turns, and one adopts a server that a killed command left running."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "socket").open("a+") as note:
        fcntl.flock(note, fcntl.LOCK_EX)
        note.seek(0)
        socket = note.read()
        process = None
        if not (socket and _answers(socket)):
            # Not in `folder`, because a socket's path may have only about a hundred characters.
            socket = f"{tempfile.mkdtemp(prefix='feedquota-')}/redis.sock"
            note.truncate(0)
            print(socket, end="", file=note, flush=True)
            process = _start(folder, socket)
        try:
            yield f"unix://{quote(socket)}"
        finally:
            is_saved = _stop(socket, persist)
            if process:
                process.wait()
            with suppress(OSError):
                Path(socket).parent.rmdir()
            note.truncate(0)
            if not is_saved:
                raise FeedquotaError(f"The embedded Redis could not write {folder}/dump.rdb. Make room, then rerun.")


def _stop(socket: str, persist: bool) -> bool:
    """Shut the server down. Returns whether it has saved all that it should."""
    with _connect(socket) as server:
        changed = persist and server.info("persistence")["rdb_changes_since_last_save"] > 0
        try:
            server.shutdown(save=changed, nosave=not changed)
        except redis.ResponseError:
            server.shutdown(nosave=True)
            return False
    return True


def _connect(socket: str) -> redis.Redis:
    return redis.Redis(unix_socket_path=socket, retry=Retry(NoBackoff(), 0), socket_timeout=600, protocol=2)


def _answers(socket: str) -> bool:
    try:
        with _connect(socket) as server:
            return bool(server.ping())
    except redis.ConnectionError:
        return False


def _start(folder: Path, socket: str) -> subprocess.Popen[bytes]:
    program = shutil.which("redis-server")
    if program is None:
        raise FeedquotaError(
            'redis.url = "embedded" needs redis-server on the PATH. On Debian: apt-get install redis-server.'
        )
    log = folder / "redis.log"
    with log.open("w") as output:
        command = [program, "--port", "0", "--unixsocket", socket, "--save", "", "--dir", str(folder)]
        # In its own session, so that Ctrl-C does not stop it before it has saved.
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    while not _answers(socket):
        if process.poll() is not None:
            raise FeedquotaError(
                f"The embedded Redis did not start. Its reason is in {log}. "
                f"If {folder}/dump.rdb is damaged, remove it and run `feedquota publish`."
            )
        time.sleep(0.01)
    return process
