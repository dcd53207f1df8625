"""Refuses a log with too many bad rows, and says what is wrong with them."""

import re
from collections import Counter
from datetime import date

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from pipeline.config.clicks import LONGEST_USER_ID
from pipeline.errors import InputError
from pipeline.logs.csv_files import ENCODING_ADVICE, MALFORMED_ADVICE
from pipeline.logs.lines import file_name
from pipeline.logs.partitions import Partition
from pipeline.logs.times import AMBIGUOUS_ZONE
from pipeline.sequences.survey import UNKNOWN_ITEM, Survey
from pipeline.spark import query

_MOST_TO_DO_WITHOUT = 0.25  # of the rows. More are too many to be bad by themselves, so a setting is wrong
_BYTES = re.compile("\ufffd[0-9A-F]+")  # as `Value.text` shows a binary value that is no text

# What the rows have, and the way out.
_PROBLEMS = {
    "malformed_line": ("cannot be split into their fields", MALFORMED_ADVICE),
    "missing_user": (
        "have no readable user id",
        'Check {section}.columns.user_id, which can name a stand-in too, as in ["user_id", "device_id"]',
    ),
    "not_text": ("have a user id or a modality that is not UTF-8", ENCODING_ADVICE.removesuffix(".")),
    "nested_user_id": (
        "have an object or a list for a user id",
        'Name the id inside it with a dotted path in {section}.columns.user_id, such as "user_id.string", '
        "or with a list of such paths",
    ),
    "long_user_id": (f"have a user id of more than {LONGEST_USER_ID} bytes", "Check {section}.columns.user_id"),
    "unreadable_time": (
        "have an unreadable time",
        'Set {section}.time_format (such as "dd/MM/yyyy HH:mm:ss") or {section}.columns.event_time',
    ),
    UNKNOWN_ITEM: (
        "have an item that [items] lacks, or gives no modality",
        "Rerun once the table has those items, or give such rows a modality with items.unknown",
    ),
    "unknown_modality": (
        "have an unknown modality",
        "Add it under [modalities] or {section}.ignore_modalities, or leave it out with {section}.where",
    ),
    "unreadable_duration": ("have an unreadable duration", "Give durations as numbers, such as 12.5"),
}


def refuse_bad_rows(survey: Survey) -> None:
    """Check the last whole day by itself, since a window of good days would hide it, and then the window."""
    log = survey.log
    last = log.cutoff.last_whole_day
    if day := survey.days.get(last):
        _refuse(survey, log.name_of(last), day.rejects, day.clicks + day.rejects.total(), day.partitions, last)
    rows = survey.clicks + survey.rejects.total() + (survey.rows_outside_window if survey.undated.rejects else 0)
    partitions = survey.partitions_since(date.min) | survey.undated.partitions
    _refuse(survey, log.name, survey.rejects, rows, partitions, log.days[0])


def _refuse(
    survey: Survey, name: str, rejects: Counter[str], rows: int, partitions: set[Partition], first: date
) -> None:
    log = survey.log
    if rejects.total() <= log.settings.max_bad_share * rows:
        return
    log.require_columns(partitions)
    (problem, count), *others = rejects.most_common()
    clicks = log.rows(partitions)
    values = query(
        "bad_values", {"clicks": clicks}, problem=problem, first_day=first, last_day=log.cutoff.day
    ).collect()
    way_out = _way_out(problem, values[0].value if values else "", of_every_row=count == rows)
    if values and survey.clicks and _is_side_file(clicks, values[0]):
        way_out = "That file has no user and no time. If it holds no {section}, leave it out with {section}.exclude"
    elif count <= _MOST_TO_DO_WITHOUT * rows and problem != "not_text":
        way_out += f". To go on without these rows, raise {{section}}.max_bad_share (now {log.settings.max_bad_share})"
    examples = ", ".join(f'"{row.value}": {row.rows:,}' for row in values)
    also = "".join(f", and {count:,} {_PROBLEMS[other][0]}" for other, count in others)
    where = "".join(f" One is in {file_name(row.file)}." for row in values[:1] if row.file)
    raise InputError(
        f"{name}: {count:,} of {rows:,} rows {_PROBLEMS[problem][0]} ({examples}){also}.{where}",
        f"{log.settings.advice(way_out)}.",
    )


def _way_out(problem: str, commonest: str, *, of_every_row: bool) -> str:
    if problem == "unreadable_time" and (zone := re.search(AMBIGUOUS_ZONE, commonest)):
        return (
            f"{zone[0]} is ambiguous as a zone. Name the zone in {{section}}.timezone, and quote the abbreviation in "
            f"{{section}}.time_format (such as \"yyyy-MM-dd HH:mm:ss '{zone[0]}'\", or ['CST']['CDT'] for two)"
        )
    if problem == "not_text" and _BYTES.fullmatch(commonest):
        return (
            "The column holds bytes. Turn them into the text by which you look users up, as in "
            '{section}.columns.user_id = { sql = "LOWER(HEX(user_id))" }'
        )
    if problem == "unknown_modality" and re.match(r"$|[\[{]", commonest):
        return (
            "Check {section}.columns.modality, which must lead to a single value in each row, with nested keys spelled "
            "exactly. If these rows are other events, leave them out with {section}.where"
        )
    if problem == "missing_user" and not of_every_row:
        return _PROBLEMS[problem][1] + '. If nobody can be served for such rows, set {section}.ignore_users = [""]'
    return _PROBLEMS[problem][1]


def _is_side_file(clicks: DataFrame, example: Row) -> bool:
    in_file = clicks.where(F.col("file") == F.lit(example.file))
    return bool(example.file) and in_file.where("user_id IS NOT NULL OR time IS NOT NULL").isEmpty()
