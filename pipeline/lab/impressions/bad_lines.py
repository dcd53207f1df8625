"""Lines of an impression log that cannot be used."""

import io
import logging
from collections.abc import Iterator, Sequence

import pyarrow as pa

from pipeline.errors import InputError
from pipeline.files import locate
from pipeline.files.diagnosis import unreadable

_log = logging.getLogger(__name__)

SHOWN = 5


def numbered_lines(uri: str) -> Iterator[tuple[int, str]]:
    files, path = locate(uri.removeprefix("file://"))
    try:
        with io.TextIOWrapper(files.open_input_stream(path), encoding="utf-8-sig", errors="replace") as text:
            yield from enumerate((line.rstrip("\n") for line in text), 1)
    except (pa.ArrowException, OSError) as error:
        raise unreadable(path, error) from error


def tolerate(examples: Sequence[str], bad: int, total: int, max_share: float) -> None:
    """Warn of bad lines, or refuse too many. Each example names its file, its line and its fault."""
    listed = [f"  {example.removeprefix('file://')}" for example in examples[:SHOWN]]
    if bad > max_share * total:
        way_out = f"Correct them, or raise clicks.max_bad_share (now {max_share:g})."
        raise InputError(f"{bad:,} of {total:,} lines are malformed:", *listed, way_out)
    if bad:
        for line in (f"Skipping {bad:,} malformed lines of {total:,}:", *listed):
            _log.warning("%s", line)
