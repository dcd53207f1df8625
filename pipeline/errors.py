"""Failures with a known cause. The message names the thing, the cause and the way out."""


class FeedquotaError(Exception):
    """Something outside the input went wrong, such as an unreachable Redis."""

    exit_code = 1


class InputError(FeedquotaError):
    """Bad arguments, settings or input."""

    exit_code = 2


class Refused(FeedquotaError):
    """A check kept a round from going live. Retrying alone will not help."""

    exit_code = 3
