"""Reads the ids of a deletion request. An id that is misread stays unerased, so what is unclear is refused."""

import csv
import io
import logging
import re
from collections.abc import Iterator

from pipeline.config.clicks import LONGEST_USER_ID, plain_name
from pipeline.errors import InputError
from pipeline.files import locate

_log = logging.getLogger(__name__)

MOST_USERS = 1_000_000
_MOST_BYTES = 100_000_000
_SEPARATORS = ",;\t|"
_TITLE_LINES = 30
_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")  # how Python passes on such bytes of an argument
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


def users_to_erase(given: list[str], file: str | None, column: str) -> list[str]:
    """Each id once. `column` is the log's name for user_id, which the file's header may use too."""
    users = list(dict.fromkeys([*given, *(_read_file(file, column) if file else ())]))
    if not users:
        raise InputError(f"{file} holds no user id." if file else "Name the users to erase, or give --file FILE.")
    if len(users) > MOST_USERS:
        raise InputError(f"There are {len(users):,} users, and one erasure takes {MOST_USERS:,}. Split the list.")
    for user in users:
        is_text = user.strip() and not _NOT_UTF8.search(user)
        if not is_text or len(user.encode()) > LONGEST_USER_ID:
            raise InputError(f'"{user[:40]}" cannot be a user id, which is 1 to {LONGEST_USER_ID} bytes of UTF-8.')
    return users


def _read_file(location: str, column: str) -> Iterator[str]:
    lines = _lines_of(location)
    names = {plain_name(name).replace("_", "") for name in ("user_id", column)}
    header = _find_header(lines, names)
    first, separator, place, width = header or (0, ",", 0, 1)
    if above := sum(bool(line.strip(f" {_SEPARATORS}\r\n")) for line in lines[: max(first - 1, 0)]):
        _log.warning("Warning: %s has %d lines above its header. They are taken for a title.", location, above)
    rows = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
    try:
        for number, fields in enumerate(rows, first):
            raw = lines[first + rows.line_num - 1]
            if not raw.strip(f' "{_SEPARATORS}\r\n'):
                continue
            user = fields[place] if place < len(fields) else ""
            user = user if f'"{user}"' in raw else user.strip()
            if problem := _problem(user, raw, fields, width, is_one_line=first + rows.line_num - 1 == number):
                raise InputError(f"{location}, line {number + 1:,}: {problem}")
            if not (header and plain_name(user).replace("_", "") in names):  # joined files repeat the header
                yield user
    except csv.Error as error:
        raise InputError(f"{location}, line {first + rows.line_num:,}: {error}. Look for a stray quote.") from None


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
        raise InputError(f"Cannot read {location}: {str(error).rstrip('.')}. Check the path.") from None


def _find_header(lines: list[str], names: set[str]) -> tuple[int, str, int, int] | None:
    """The line after it, its separator, the place of the ids' column, and its number of columns."""
    for number, line in enumerate(lines[:_TITLE_LINES]):
        for separator in _SEPARATORS:
            fields = [plain_name(field.strip().strip('"')).replace("_", "") for field in line.split(separator)]
            if places := [place for place, field in enumerate(fields) if field in names]:
                return number + 1, separator, places[0], len(fields)
    return None


def _problem(user: str, raw: str, fields: list[str], width: int, *, is_one_line: bool) -> str | None:
    if not is_one_line or raw.count('"') % 2:
        return "a quote is not closed on this line. Keep each row on one line."
    if "\0" in raw or re.match(r'\s*([\[{]\s*["{]|[\[{]\s*$)', raw):
        return "this is not a list of ids in plain UTF-8. Save one id a line, or CSV with a user_id column."
    has_other_columns = any(field.strip() for field in fields[width:])
    if has_other_columns or (width == 1 and re.search("[;\t]", user) and f'"{user}"' not in raw):
        return 'it has more columns than a header names. Name the ids\' column user_id, or put the id in "quotes".'
    if not user:
        return "it has no user id. Fill it in, or remove the line."
    if _ROUNDED.fullmatch(user):
        return f'"{user}" is an id that a spreadsheet has rounded. Export the column again as text.'
    return None
