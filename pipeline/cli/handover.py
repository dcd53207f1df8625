"""What a launched command needs and cannot read where it runs: the resolved settings, and the way to S3.

It holds passwords. So it travels in a private file, and never on a command line or through the workdir.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic import SecretStr, ValidationError

from pipeline import shipped
from pipeline.config import Settings
from pipeline.errors import InputError
from pipeline.files import s3

FILE_VARIABLE = "FEEDQUOTA_HANDOVER"

_SCRIPT = """\
from pipeline.cli.main import main

HANDOVER = {handover!r}

if __name__ == "__main__":
    main(handover=HANDOVER)
"""


def pack(settings: Settings) -> str:
    values = settings.model_dump(exclude_unset=True)  # for some settings it matters that they were not given
    return json.dumps({"settings": values, "variables": s3.variables()}, default=_as_in_the_config)


def unpack(handover: str) -> Settings:
    """It also sets the variables."""
    parts = json.loads(handover)
    os.environ.update(parts["variables"])
    try:
        return Settings(**parts["settings"])
    except ValidationError:  # whose message shows the values
        raise InputError("This feedquota cannot read the launcher's settings. Install one release on both.") from None


@contextmanager
def in_script(settings: Settings) -> Iterator[Path]:
    """For spark-submit, which takes the script to the driver wherever that runs."""
    with _private_file(shipped.ENTRY_SCRIPT.name, _SCRIPT.format(handover=pack(settings))) as script:
        yield script


@contextmanager
def in_file(settings: Settings) -> Iterator[Path]:
    """For a command on this machine, which finds it through FILE_VARIABLE."""
    with _private_file("handover.json", pack(settings)) as file:
        yield file


def from_file() -> str | None:
    """None also under a launcher that changes the machine or the user. The command then reads the config."""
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


def _as_in_the_config(value: Any) -> Any:
    match value:
        case SecretStr():
            return value.get_secret_value()
        case timedelta():
            return f"{value.total_seconds():f}"
    return str(value)
