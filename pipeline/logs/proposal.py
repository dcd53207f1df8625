"""Guesses a log's settings from the names and values in its latest files, for a person to check."""

import json
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from pipeline.config.clicks import DECIMAL_ID, Columns, normalise_name
from pipeline.errors import InputError
from pipeline.logs.fields import Fields, first_of
from pipeline.logs.files import FileReader
from pipeline.logs.ids import PLACEHOLDERS, identifier
from pipeline.logs.listing import File, Location
from pipeline.logs.partitions import day_named, folders_of
from pipeline.quota.settings import DEFAULT_MODALITIES

_MOST_FILES = 24
_MOST_ROWS = 10_000
_MOST_MODALITIES = 64
_DEEPEST_PATH = 4

# For each role, patterns for a name without its separators, the likeliest first.
_NAMES = {
    "user_id": ("userid|uid|user", "(distinct|account|member|customer|household|reader|viewer|actor)id"),
    "event_time": (
        "(event|click)?(time|timestamp|ts|datetime)(ms|utc)?",
        "(occurred|clicked|created|sent|received)at",
        "(?!.*(play|watch|read|dwell|view)).*(time|timestamp)(ms)?",
        "(event)?date",
    ),
    "modality": (
        "modality",
        "(content|item|media|card)(type|kind|format)",
        "kind|type|category|format|event(type|name)?",
    ),
    "item_id": ("(item|content)(id)?", "(video|article|post|news|doc|product|media)id"),
    "duration": (
        "(dwell|watch|play|read|view|engagement)(time|duration)?(s|secs?|seconds|ms|msec|millis)?",
        "(duration|timespent)(s|secs?|seconds|ms|msec|millis)?|seconds",
    ),
}
_STAND_INS = ("(anonymous|anon|visitor|device|userpseudo)id",)
_EVENT_NAMES = ("event(type|name)?|action(type)?|type|name",)
_CLICK_FLAGS = ("(is)?click(ed)?",)
_CLICK = re.compile(r"click|(?<![a-z])(tap|open)", re.IGNORECASE)

_Sample = dict[str, list[Any]]  # each path's values, without the missing


@dataclass
class Proposal:
    clicks: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, str | list[str]] = field(default_factory=dict)
    modalities: dict[str, str] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)  # all that the log has


def propose(spark: SparkSession, location: str) -> Proposal:
    folder = Location(location)
    files = folder.files()
    step = max(len(files[-10 * _MOST_FILES :]) // _MOST_FILES, 1)
    scans = FileReader(spark, folder, list(Columns.model_fields)).read(files[::-step][:_MOST_FILES])
    tables = [Fields(scan.table, scan.name) for scan in scans]
    rows = [row for fields in tables for row in _rows_of(fields)]
    if not rows:
        raise InputError(f"{location} holds no rows. Check the path.")
    proposal = Proposal(_partitioning(files[-1]), paths=list(_by_path(rows)))

    modality = _modality_column(_by_path(rows))
    if condition := _what_marks_a_click(rows, modality):
        path, values = condition
        rows = [row for row in rows if _as_text(row.get(path)) in values]
        proposal.clicks["where"] = _as_sql(path, values)
    sample = _by_path(rows)
    found = {role: _named(sample, patterns) for role, patterns in _NAMES.items()}
    found["modality"] = _modality_column(sample)
    proposal.columns = {role: path for role, path in found.items() if path}
    _propose_users(proposal, sample, found["user_id"], len(rows))
    if found["duration"] and _is_in_ms(found["duration"], sample[found["duration"]]):
        proposal.clicks["duration_unit"] = "ms"
    if found["modality"]:
        proposal.modalities = _modalities(tables, found["modality"], proposal.clicks.get("where"))
    return proposal


def _rows_of(fields: Fields) -> Iterator[dict[str, Any]]:
    columns = [fields.exactly(name).column.alias(name) for name in dict.fromkeys(fields.names)]
    for [text] in fields.table.select(F.to_json(F.struct(*columns))).head(_MOST_ROWS):
        yield dict(_leaves(json.loads(text), ()))


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        for key, inner in value.items() if len(path) < _DEEPEST_PATH else ():
            yield from _leaves(inner, (*path, key))
    elif not isinstance(value, list) and value not in (None, "", r"\N"):
        yield ".".join(path), value


def _by_path(rows: list[dict[str, Any]]) -> _Sample:
    sample = defaultdict(list)
    for row in rows:
        for path, value in row.items():
            sample[path].append(value)
    return dict(sample)


def _matching(sample: _Sample, patterns: tuple[str, ...]) -> Iterator[str]:
    """The paths that match by their last two parts or their last, as user.id and properties.user_id do."""
    for pattern in patterns:
        for path in sorted(sample, key=lambda path: (-len(sample[path]), path.count("."))):
            parts = [re.sub(r"[\W_]", "", part.lower()) for part in path.split(".")]
            ends = "".join(parts[-2:]), parts[-2] if parts[1:] and parts[-1] in ("string", "long") else parts[-1]
            if any(re.fullmatch(pattern, end) for end in ends):
                yield path


def _named(sample: _Sample, patterns: tuple[str, ...]) -> str | None:
    return next(_matching(sample, patterns), None)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _modality_column(sample: _Sample) -> str | None:
    kinds = {path: {normalise_name(_as_text(value)) for value in values} for path, values in sample.items()}
    few = {path: values for path, values in sample.items() if len(kinds[path]) <= _MOST_MODALITIES}
    candidates = [
        *_matching(few, _NAMES["modality"]),
        *(path for path in few if kinds[path] & DEFAULT_MODALITIES.keys()),
    ]
    return max(candidates, key=lambda path: len(kinds[path] & DEFAULT_MODALITIES.keys()), default=None)


def _what_marks_a_click(rows: list[dict[str, Any]], modality: str | None) -> tuple[str, list[str]] | None:
    sample = _by_path(rows)
    for path in _matching(sample, _CLICK_FLAGS):
        if values := {text for text in map(_as_text, sample[path]) if text.lower() in ("1", "1.0", "true")}:
            return path, sorted(values)
    on_content = _by_path([row for row in rows if modality is None or modality in row])  # so not app_open
    for path in _matching(on_content, _EVENT_NAMES):
        values = set(filter(_CLICK.search, map(_as_text, on_content[path])))
        if path != modality and 0 < len(values) <= _MOST_MODALITIES:
            return path, sorted(values)
    return None


def _as_sql(path: str, values: list[str]) -> str:
    name = ".".join(part if part.isidentifier() else f"`{part.replace('`', '``')}`" for part in path.split("."))
    literals = ["'" + re.sub(r"(['\\])", r"\\\1", value) + "'" for value in values]
    return f"{name} = {literals[0]}" if len(values) == 1 else f"{name} IN ({', '.join(literals)})"


def _partitioning(file: File) -> dict[str, Any]:
    dated = [name for name, value in folders_of(file.uri).items() if day_named(value) and name.isidentifier()]
    return {"partition_column": dated[0]} if dated and "dt" not in dated else {}


def _propose_users(proposal: Proposal, sample: _Sample, path: str | None, rows: int) -> None:
    stand_in = _named(sample, _STAND_INS)
    if (path := path or stand_in) is None:
        return
    has_gaps = len(sample[path]) < rows
    is_filled_in = has_gaps and stand_in not in (None, path)
    proposal.columns["user_id"] = [path, str(stand_in)] if is_filled_in else path
    ignored = [""] if has_gaps and not is_filled_in else []
    ignored += sorted({one for one in map(_as_text, sample[path]) if one.lower() in PLACEHOLDERS})
    if ignored:
        proposal.clicks["ignore_users"] = ignored
    if sum(isinstance(one, str) and bool(re.match(DECIMAL_ID, one)) for one in sample[path]) > len(sample[path]) / 100:
        proposal.clicks["integer_ids"] = True


def _is_in_ms(path: str, values: list[Any]) -> bool:
    """True if the name says so, or if seconds would mean over half an hour on the usual item."""
    numbers = [float(text) for text in map(_as_text, values) if re.fullmatch(r"\d+(\.\d+)?", text)]
    return path.lower().endswith(("ms", "msec", "millis")) or statistics.median(numbers or [0]) > 1800


def _modalities(tables: list[Fields], path: str, where: str | None) -> dict[str, str]:
    """Propose a slot for each token, the commonest first. The first rows may lack a rare one, so it reads them all."""
    counts = Counter[str]()
    for fields in tables:
        if where:
            fields.keep(where)
        kinds = fields.table.groupBy(first_of(fields.values([path]), identifier)).count().head(2 * _MOST_MODALITIES)
        for kind, count in kinds:
            counts[normalise_name(kind or "")] += count
    tokens = [token for token, _ in counts.most_common(_MOST_MODALITIES) if token]
    return {token: DEFAULT_MODALITIES[token].slot if token in DEFAULT_MODALITIES else token for token in tokens}
