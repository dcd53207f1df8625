"""Says whose fault a failed read or write is: the storage's, or the file's."""

from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.errors import FeedquotaError, InputError, Misconfigured, Unreachable
from pipeline.files import s3


def unreadable(name: str, error: Exception) -> FeedquotaError:
    """The error for a file that could not be read. It is blamed only if the storage has handed over its bytes."""
    failure = f"Cannot read {name}: {str(error).rstrip('.')}."
    if fault := s3.fault_behind(error):
        return type(fault)(f"Cannot read {name}: {fault}")
    if isinstance(error, Misconfigured | PermissionError):
        return Misconfigured(f"{failure} Check this user's rights to it.")
    if isinstance(error, Unreachable) or getattr(error, "errno", None):
        return Unreachable(f"{failure} Check the storage that it is on, then rerun.")
    return InputError(f"{failure} Repair or remove the file.")


@contextmanager
def explain_storage_errors() -> Iterator[None]:
    """Turn an OSError that nobody has explained into a message."""
    try:
        yield
    except FeedquotaError:
        raise
    except OSError as error:
        otherwise = FeedquotaError(f"{error}. Check the path, its permissions and the free space.")
        raise s3.fault_behind(error) or otherwise from error
