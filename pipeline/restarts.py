"""Starts work again when an erasure overtakes it. That is safe, since every command can be rerun."""

import logging
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from pipeline.artefacts.sweep import discard_outdated_attempts
from pipeline.errors import FeedquotaError
from pipeline.feed import Feed

_log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_MOST_STARTS = 10


def retry_if_erased(feed: Feed, work: Callable[[], _Result], *, gives_up: bool = True) -> _Result:
    """Call `work`, and again if it fails after an erasure. That deletes files, so it can cause any error."""
    for _ in range(_MOST_STARTS) if gives_up else count():
        try:
            return work()
        except Exception:
            if not (feed.has_opened_workdir and feed.workdir.erasures.has_grown()):
                raise
        _log.info("Users were erased meanwhile, so this step starts again without them.")
        feed.workdir.erasures.catch_up()
        discard_outdated_attempts(feed.artefacts)
    raise FeedquotaError(f"Users were erased {_MOST_STARTS} times while this ran. Erase in fewer batches, then rerun.")
