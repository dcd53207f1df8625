"""A file's format. A round goes by the config or the file's name. Only `init` and refusals go by its content."""

import re

from pipeline.config.tables import Format
from pipeline.logs.csv_header import SEPARATORS
from pipeline.logs.json_files import starts_with_object
from pipeline.logs.lines import split_lines

_BY_ENDING: dict[str, Format] = {
    **dict.fromkeys(["parquet", "pq"], "parquet"),
    **dict.fromkeys(["csv", "tsv", "txt"], "csv"),
    **dict.fromkeys(["json", "jsonl", "ndjson"], "json"),
    "orc": "orc",
    "avro": "avro",
}
# What may follow the format in a name: a codec, and the number or date of a rotated file.
_LATER_ENDING = re.compile(r"gz|gzip|bz2|zstd?|snappy|lz4|deflate|zip|xz|7z|lzo|br|log|done|completed|[\d_:t-]+")
_BY_FIRST_BYTES: dict[bytes, Format] = {b"PAR1": "parquet", b"ORC": "orc", b"Obj\x01": "avro"}


def format_by_name(path: str) -> Format | None:
    for ending in reversed(path.rpartition("/")[2].lower().split(".")[1:]):
        if ending in _BY_ENDING:
            return _BY_ENDING[ending]
        if not _LATER_ENDING.fullmatch(ending):
            break
    return None


def format_by_content(head: bytes) -> Format | None:
    """What a file that starts so seems to be. None if that is no table."""
    first_line_is_text = re.match(rb"[ -~\t]{8}", head)  # a column may be called ORCID
    for start, file_format in _BY_FIRST_BYTES.items():
        if head.startswith(start) and not first_line_is_text:
            return file_format
    lines = split_lines(head, {})
    if starts_with_object("\n".join(lines)):
        return "json"
    is_separated = any(separator in line for line in lines for separator in SEPARATORS)
    return "csv" if is_separated and "\0" not in lines[0] else None
