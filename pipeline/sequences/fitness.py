"""Whether a surveyed log is fit to build on: what stops a round, and what is only warned of."""

import logging
import re
from collections import Counter
from collections.abc import Container
from datetime import date

from pipeline.config.clicks import LONGEST_USER_ID, MOST_DAILY_CLICKS, REQUIRED_COLUMNS
from pipeline.errors import InputError
from pipeline.logs.ids import ROUNDED, check_odd_ids
from pipeline.logs.lines import file_name
from pipeline.logs.partitions import Partition
from pipeline.logs.times import AMBIGUOUS_ZONE
from pipeline.sequences.survey import Survey
from pipeline.spark import query

_log = logging.getLogger(__name__)

# What the rows have, and the way out. {log} is the log's section.
_PROBLEMS = {
    "malformed_line": ("cannot be split into their fields", "Repair those lines"),
    "missing_user": (
        "have no readable user id",
        'Check {log}.columns.user_id, or leave out such rows with {log}.ignore_users = [""]',
    ),
    "nested_user_id": (
        "have an object or a list for a user id",
        'Name the id inside it with a dotted path in {log}.columns.user_id, such as "user_id.string", '
        "or with a list of such paths",
    ),
    "long_user_id": (f"have a user id of more than {LONGEST_USER_ID} bytes", "Check {log}.columns.user_id"),
    "unreadable_time": (
        "have an unreadable time",
        'Set {log}.time_format (such as "dd/MM/yyyy HH:mm:ss") or {log}.columns.event_time',
    ),
    "unknown_modality": (
        "have an unknown modality",
        "Add it under [modalities] or {log}.ignore_modalities, or leave it out with {log}.where",
    ),
    "unreadable_duration": ("have an unreadable duration", "Give durations as numbers, such as 12.5"),
}


def check_survey(survey: Survey) -> None:
    log = survey.log
    section = log.settings.section
    check_odd_ids(log.name, section, survey.odd_ids, survey.clicks, lambda: log.rows(survey.partitions_with[ROUNDED]))
    if strays := survey.strays:
        _log.warning(
            f"Warning: skipping {strays.total():,} rows of {log.name} whose time is far from their partition's day, or "
            f"from any day that could be ({min(strays)} to {max(strays)}). Check the clock or the unit behind them."
        )
    _refuse_bad_rows(survey)
    if not survey.clicks:
        log.require_columns(survey.groups)
        where = f", {section}.where" if log.settings.where else ""
        raise InputError(
            f"{log.name} has no {section} from {log.days[0]} to {log.cutoff.day} in {log.cutoff.zone}. "
            f"Check the day, the timezone{where} and {section}.lookback_days."
        )
    for role in log.settings.columns.required():
        if role not in (*REQUIRED_COLUMNS, *survey.found_roles):
            names = '" or "'.join(log.settings.columns.by_role()[role])
            row = section.removesuffix("s")
            raise InputError(f'{log.name}: no {row} has "{names}". Correct {section}.columns.{role}, or remove it.')
    if survey.rejects:
        reasons = ", ".join(f"{count:,} {why}" for why, count in survey.rejects.items())
        _log.warning("Skipping bad rows%s: %s", "" if section == "clicks" else f" of the {section}", reasons)
    if repeats := sum(day.repeats.total() for day in survey.days.values()):
        _log.info(f"{repeats:,} of {survey.clicks:,} rows of the {section} repeat another, and count once.")
    if by_robots := sum(day.robots.total() for day in survey.days.values()):
        _log.warning(
            f"{by_robots:,} {section} come from users with over {MOST_DAILY_CLICKS:,} a day. Keeping the latest."
        )


def refuse_empty_day(survey: Survey, exceptions: Container[date]) -> None:
    log = survey.log
    last = log.cutoff.day
    if log.cutoff.ends_day and last not in exceptions and not survey.days[last].clicks:
        latest = max((when for when, day in survey.days.items() if day.clicks), default=None)
        before = f" (the latest before it are on {latest})" if latest else ""
        raise InputError(
            f"{log.name} has no clicks on {last} in {log.cutoff.zone}{before}. "
            "Rerun once they have arrived, or pass --allow-empty-day if there really were none."
        )


def _refuse_bad_rows(survey: Survey) -> None:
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
    section = log.settings.section
    if rejects.total() <= log.settings.max_bad_share * rows:
        return
    log.require_columns(partitions)
    (problem, count), *others = rejects.most_common()
    what, way_out = (text.format(log=section) for text in _PROBLEMS[problem])
    tables = {"clicks": log.rows(partitions)}
    values = query("bad_values", tables, problem=problem, first_day=first, last_day=log.cutoff.day).collect()
    if problem == "unreadable_time" and values and (zone := re.search(AMBIGUOUS_ZONE, values[0].value)):
        way_out = (
            f"{zone[0]} is ambiguous as a zone. Name the zone in {section}.timezone, and quote the abbreviation in "
            f"{section}.time_format (such as \"yyyy-MM-dd HH:mm:ss '{zone[0]}'\", or ['CST']['CDT'] for two)"
        )
    examples = ", ".join(f'"{row.value}": {row.rows:,}' for row in values)
    also = "".join(f", and {count:,} {_PROBLEMS[other][0]}" for other, count in others)
    where = "".join(f" One is in {file_name(row.file)}." for row in values[:1] if row.file)
    raise InputError(
        f"{name}: {count:,} of {rows:,} rows {what} ({examples}){also}.{where}",
        f"{way_out}, or raise {section}.max_bad_share (now {log.settings.max_bad_share}).",
    )
