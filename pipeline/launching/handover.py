"""What a launched command needs and cannot read where it runs: the resolved settings, and the way to S3.

It holds passwords. So it travels in a private file, and never on a command line or through the workdir.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pipeline import shipped
from pipeline.config import Settings
from pipeline.errors import InputError
from pipeline.files import s3
from pipeline.section import WITH_SECRETS

FILE_VARIABLE = "FEEDQUOTA_HANDOVER"

_SCRIPT = """\
from pipeline.cli.main import main

HANDOVER = {handover!r}

if __name__ == "__main__":
    main(handover=HANDOVER)
"""


class _Handover(BaseModel):
    settings: Settings
    variables: dict[str, str]


def pack(settings: Settings) -> str:
    handover = _Handover(settings=settings, variables=s3.variables())
    # For some settings it matters that they were not given.
    return handover.model_dump_json(exclude_unset=True, context=WITH_SECRETS)


def unpack(handover: str) -> Settings:
    """Read the settings, and set the AWS variables that came with them."""
    try:
        unpacked = _Handover.model_validate_json(handover)
    except ValidationError:  # whose message shows the values
        raise InputError("This feedquota cannot read the launcher's settings. Install one release on both.") from None
    os.environ.update(unpacked.variables)
    return unpacked.settings


def in_script(settings: Settings) -> AbstractContextManager[Path]:
    """A private script with the settings in it, which spark-submit takes to the driver wherever that runs."""
    return _private_file(shipped.ENTRY_SCRIPT.name, _SCRIPT.format(handover=pack(settings)))


def in_file(settings: Settings) -> AbstractContextManager[Path]:
    """A private file of the settings, which a command on this machine finds through FILE_VARIABLE."""
    return _private_file("handover.json", pack(settings))


def from_file() -> str | None:
    """Read the launcher's file. None if there is none, or the launcher has changed the machine or the user."""
    if file := os.environ.pop(FILE_VARIABLE, None):
        with suppress(OSError):
            return Path(file).read_text(encoding="utf-8")
    return None


@contextmanager
def _private_file(name: str, text: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="feedquota-") as folder:
        file = Path(folder, name)
        file.touch(0o600)
        file.write_text(text, encoding="utf-8")
        yield file
