"""The other end of the launcher: what a command does because a scheduler's task started it."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pipeline.feed import Feed
from pipeline.workdir.scratch import Replies

_POLL_SECONDS = 5


@contextmanager
def launched(feed: Feed, reply_to: str) -> Iterator[None]:
    """Ends the process if the task gives up, since no signal of the task's reaches a driver on another machine."""
    replies, is_done = feed.workdir.replies, threading.Event()

    def watch() -> None:
        while not is_done.wait(_POLL_SECONDS):
            _exit_if_called_off(replies, reply_to)

    _exit_if_called_off(replies, reply_to)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        if {"CONTAINER_ID", "PYSPARK_GATEWAY_PORT"} <= os.environ.keys():
            # YARN fails a driver that starts Spark late or never, as a stage with nothing to compute would.
            with feed.spark("start on YARN"):
                pass
        yield
    finally:
        is_done.set()
        watcher.join()


def _exit_if_called_off(replies: Replies, reply_to: str) -> None:
    with suppress(OSError):
        if replies.is_called_off(reply_to):
            print("The task that started this command has ended, so it stops too.", file=sys.stderr, flush=True)
            os._exit(1)  # every command is safe to kill
