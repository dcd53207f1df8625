"""The names that tools give to the columns that we need."""

import re
from collections.abc import Iterable, Iterator

Patterns = tuple[str, ...]  # for a name without its separators, the likeliest first

USER = ("userid|uid|user", "(distinct|account|member|customer|household|reader|viewer|actor)id")
STAND_IN = ("(anonymous|anon|userpseudo|domainuser)id", "(visitor|device|cookie|install|networkuser)id")
TIME = (
    "(event|click)?(time|timestamp|ts|datetime)(ms|utc)?|derivedtstamp",
    "(occurred|clicked|created|sent|received)at|collectortstamp",
    "(?!.*(play|watch|read|dwell|view)).*(time|timestamp|tstamp)(ms|utc)?",
    "(event)?date",
)
MODALITY = ("modality", "(content|item|media|card)(type|kind|format)")
PERHAPS_MODALITY = ("kind|type|category|format|event(type|name)?",)
ITEM = ("(item|content)(id)?", "(video|article|post|news|doc|product|media)id")
ANY_ID = ("id", ".*(id|key|sku|slug|guid|url)")
_UNIT = "(s|secs?|seconds|ms|msec|millis|us|micros|ns|nanos)?"
DURATION = (f"(dwell|watch|play|read|view|engagement)(time|duration)?{_UNIT}", f"(duration|timespent){_UNIT}|seconds")
EVENT = ("event(type|name)?", "action(type)?|type|name")
CLICK_FLAG = ("(is)?click(ed)?",)


def matching(paths: Iterable[str], patterns: Patterns) -> Iterator[str]:
    """The paths that match by their last two parts or their last, as user.id and properties.user_id do."""
    ends = {path: _ends(path) for path in paths}
    for pattern in patterns:
        yield from (path for path in ends if any(re.fullmatch(pattern, end) for end in ends[path]))


def first_named(paths: Iterable[str], patterns: Patterns) -> str | None:
    return next(matching(paths, patterns), None)


def _ends(path: str) -> tuple[str, str]:
    parts = [re.sub(r"\[0]|[\W_]", "", part.lower()) for part in path.split(".")]
    is_wrapped = len(parts) > 1 and parts[-1] in ("string", "long")  # in its type, as Avro's JSON has it
    return "".join(parts[-2:]), parts[-2] if is_wrapped else parts[-1]
