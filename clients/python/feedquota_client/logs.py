"""Warnings from the request path, where one fault would otherwise be logged for each request."""

import logging
from time import monotonic

_QUIET_SECONDS = 30

_log = logging.getLogger("feedquota_client")
_quiet_until: dict[tuple[str, object], float] = {}


def warn(message: str, *arguments: object, about: object = None) -> None:
    """Log `message` at most once in 30 seconds for each thing that it is `about`."""
    now = monotonic()
    if now >= _quiet_until.get((message, about), 0):
        _quiet_until[message, about] = now + _QUIET_SECONDS
        _log.warning(message, *arguments)
