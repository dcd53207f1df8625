"""Failures of remote storage. They are OSErrors too, so what goes on without a disk goes on without this storage."""

from pipeline.errors import FeedquotaError, InputError


class Unreachable(FeedquotaError, OSError):
    """A retry may help."""


class Misconfigured(InputError, OSError):
    """The address, the keys or the rights are wrong."""
