"""Reads the ids of a deletion request. An id that is misread stays unerased, so what is unclear is refused."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from contextlib import suppress

from pipeline.config.clicks import LONGEST_USER_ID, ROUNDED_ID, normalise_name
from pipeline.errors import CUT_AT, InputError
from pipeline.files import locate, s3
from pipeline.logs.csv_header import SEPARATORS, CsvHeader, find_header, split_line

_log = logging.getLogger(__name__)

MOST_USERS = 1_000_000
_MOST_BYTES = 100_000_000
_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")  # how Python passes on such bytes of an argument
_JSON = re.compile(r'\s*[\[{]\s*(["{]|$)')
_ROUNDED = re.compile(ROUNDED_ID)


def users_to_erase(given: list[str], file: str | None, columns: list[str]) -> list[str]:
    """The given ids and the file's, each once. `columns` are the log's names for user_id, which a header may use."""
    listed = _read_file(file, columns) if file else ()
    users = list(dict.fromkeys([*given, *listed]))
    if not users:
        raise InputError(f"{file} holds no user id." if file else "Name the users to erase, or give --file FILE.")
    if len(users) > MOST_USERS:
        raise InputError(f"There are {len(users):,} users, and one erasure takes {MOST_USERS:,}. Split the list.")
    for user in users:
        is_text = user.strip() and not _NOT_UTF8.search(user)
        if not is_text or len(user.encode()) > LONGEST_USER_ID:
            raise InputError(f'"{user[:CUT_AT]}" cannot be a user id, which is 1 to {LONGEST_USER_ID} bytes of UTF-8.')
    return users


def _read_file(location: str, columns: list[str]) -> Iterator[str]:
    lines = _lines_of(location)
    names = set(map(_bare, ("user_id", *columns)))
    header, column = _find_ids(location, lines, names)
    _check_title(location, lines[: max(header.line_number - 1, 0)])
    for number, line in enumerate(lines[header.line_number :], header.line_number + 1):
        if _is_empty(line):
            continue
        try:
            user = _user_in(line, header, column)
        except (ValueError, csv.Error) as problem:
            raise InputError(f"{location}, line {number:,}: {problem}") from None
        if not header.line_number or _bare(user) not in names:  # joined files repeat the header
            yield user


def _lines_of(location: str) -> list[str]:
    try:
        files, path = locate(location)
        with files.open_input_stream(path) as stream:
            content = stream.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InputError(f"{location} has more than {_MOST_BYTES // 10**6} MB. Split it.")
        return list(io.StringIO(content.decode("utf-8-sig"), newline=""))
    except UnicodeDecodeError:
        raise InputError(f"{location} is not text in UTF-8. Save it that way, with one id a line.") from None
    except (OSError, ValueError) as error:
        otherwise = InputError(f"Cannot read {location}: {str(error).rstrip('.')}. Check the path.")
        raise s3.fault_behind(error) or otherwise from None


def _find_ids(location: str, lines: list[str], names: set[str]) -> tuple[CsvHeader, int]:
    """The header, and the index of the ids' column in it. A bare list has one column, and its header on line 0."""

    def id_columns(header: CsvHeader) -> list[int]:
        return [index for index, field in enumerate(header.fields) if _bare(field) in names]

    # Without regard to quotes, or a header that a spreadsheet has quoted as a whole would pass for an id.
    header = find_header(lines, id_columns, split=str.split)
    if header is None:
        return CsvHeader(0, ",", ["user_id"]), 0
    number = header.line_number
    columns = id_columns(header)
    if len(columns) > 1:
        raise InputError(f"{location}, line {number}: {len(columns)} columns name user ids. Keep only one.")
    with suppress(csv.Error):
        as_csv = CsvHeader(number, header.separator, split_line(lines[number - 1], header.separator))
        if len(id_columns(as_csv)) == 1 and id_columns(as_csv) != columns:  # an earlier name holds a separator
            header = as_csv
    return header, id_columns(header)[0]


def _check_title(location: str, lines: list[str]) -> None:
    for number, line in enumerate(lines, 1):
        if _is_empty(line):
            continue
        if re.fullmatch(r"[^\s,;]+", line.strip()):
            raise InputError(
                f"{location}, line {number}: is this an id or a title? Move the header above it, or remove it."
            )
        _log.warning("Warning: line %d of %s is above the header, and is taken for a title.", number, location)


def _user_in(line: str, header: CsvHeader, column: int) -> str:
    """The line's id. Raises ValueError, which says why, for a line that could be misread."""
    if line.count('"') % 2:
        raise ValueError("a quote is not closed on this line. Keep each row on one line.")
    if "\0" in line or _JSON.match(line):
        raise ValueError("this is not a list of ids in plain UTF-8. Save one id a line, or CSV with a user_id column.")
    fields = split_line(line, header.separator)
    width = len(header.fields)
    user = fields[column] if column < len(fields) else ""
    is_quoted = f'"{user}"' in line
    user = user if is_quoted else user.strip()
    has_other_separator = width == 1 and not is_quoted and re.search("[;\t]", user)
    if has_other_separator or any(map(str.strip, fields[width:])):
        raise ValueError('it has more columns than a header names. Name the ids\' column user_id, or "quote" the id.')
    if not user:
        raise ValueError("it has no user id. Fill it in, or remove the line.")
    if _ROUNDED.fullmatch(user):
        raise ValueError(f'"{user}" is an id that a spreadsheet has rounded. Export the column again as text.')
    return user


def _bare(name: str) -> str:
    return normalise_name(name.strip().strip('"')).replace("_", "").replace(".", "")


def _is_empty(line: str) -> bool:
    return not line.strip(f' "{SEPARATORS}\r\n')
