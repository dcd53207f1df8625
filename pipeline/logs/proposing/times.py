"""Proposes the column of the time, its format and its zone."""

import re
from itertools import groupby

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from pipeline.logs.proposing.names import TIME, first_named
from pipeline.logs.proposing.proposal import Proposal
from pipeline.logs.proposing.sample import Sample
from pipeline.logs.times import as_epoch_ms
from pipeline.logs.values import Value
from pipeline.spark import from_arrow

_MOST_TIMES = 500
_FEWEST_READ = 0.9  # of the times
_LOOKS_LIKE_A_TIME = re.compile(r"\d\D+\d\d?:\d\d|^1[5-9]\d{8}(\d{3}){0,3}$|^20\d{12}$")
_COMPACT = re.compile(r"20\d\d[01]\d[0-3]\d([0-2]\d([0-5]\d){0,2})?")  # which could be taken for an epoch number
_PART = re.compile(r"(?P<offset>(?<=:\d\d|\d\d\d|\d\d )[+-]\d\d:?\d\d$)|(?P<number>\d+)|[A-Za-z]+|.")
_MONTH = re.compile(r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*")
_WORDS_BETWEEN_FIELDS = set("T年月日时時点分秒년월일시분초")
# Columns that show which tool wrote the log. Each writes UTC, and leaves the zone out.
_TOOLS_IN_UTC = {"Amplitude": "amplitude_id", "Snowplow": "collector_tstamp", "Segment": "uuid_ts"}


def propose_time(spark: SparkSession, proposal: Proposal, sample: Sample) -> None:
    path = _propose_column(proposal, sample)
    if not (texts := sorted(set(sample.texts(path)))):
        return
    texts = texts[:: len(texts) // _MOST_TIMES + 1]
    example = texts[len(texts) // 2][:40]
    given = proposal.settings().time_format
    formats = [given] if given else [None, *formats_like(example)]
    if not given and _COMPACT.fullmatch(example):
        formats.remove(None)
    read, without_zone = _try(spark, texts, formats)
    best = [
        time_format for time_format in formats if read[time_format] == max(read.values()) >= _FEWEST_READ * len(texts)
    ]
    if not best:
        proposal.doubts.append(
            f'Times such as "{example}" cannot be read. Check clicks.columns.event_time, or set clicks.time_format.'
        )
        return
    if best[0] and best[1:]:
        choices = " or ".join(f'"{time_format}"' for time_format in best)
        proposal.doubts.append(f'"{example}" does not show which is the day. Set clicks.time_format to {choices}.')
    elif best[0]:
        proposal.add("time_format", best[0], f"times look like {example}")
    if without_zone[best[0]] and not proposal.has("timezone"):
        _propose_zone(proposal, sample, path, example)


def _propose_column(proposal: Proposal, sample: Sample) -> str:
    if proposal.has("columns.event_time"):
        return str(proposal.settings().columns.by_role()["event_time"][0])
    if path := first_named(sample.values, TIME):
        proposal.add("columns.event_time", path, "by its name")
        return path
    paths = [path for path in sample.values if _LOOKS_LIKE_A_TIME.search(sample.texts(path)[0])]
    if paths:
        proposal.add("columns.event_time", paths[0], "its values look like times")
    if paths[1:]:
        proposal.doubts.append(
            f"Check that clicks.columns.event_time is when the user clicked. Times are in {', '.join(paths)}."
        )
    return "".join(paths[:1])


def _try(
    spark: SparkSession, texts: list[str], formats: list[str | None]
) -> tuple[dict[str | None, int], dict[str | None, int]]:
    """For each format, how many of the times it reads, and how many of those carry no zone."""
    time = Value(F.col("time"))
    counts = []
    for time_format in formats:
        here, elsewhere = (as_epoch_ms(time, zone, time_format) for zone in ("UTC", "Asia/Tokyo"))
        counts += [F.count(here), F.count_if(here != elsewhere)]
    [found] = from_arrow(spark, pa.table({"time": texts})).select(*counts).collect()
    return dict(zip(formats, found[::2], strict=True)), dict(zip(formats, found[1::2], strict=True))


def _propose_zone(proposal: Proposal, sample: Sample, path: str, example: str) -> None:
    columns = set(map(str.lower, sample.columns))
    tool = next((tool for tool, column in _TOOLS_IN_UTC.items() if column in columns), None)
    if tool or "utc" in path.lower():
        why = f"{tool} writes them in UTC" if tool else "the column's name says UTC"
        proposal.add("timezone", "UTC", f"the times carry no zone, and {why}; keep this whatever the feed's is")
    else:
        proposal.doubts.append(
            f'Times such as "{example}" carry no zone, so they are read in the feed\'s timezone. '
            'If they were written in another, set it as well, as in clicks.timezone = "UTC".'
        )


def formats_like(example: str) -> list[str]:
    """Spark's patterns that spell a time as the example does, one for each order that its date may have."""
    starts_with_year = re.match(r"\d{4}", example)
    patterns = (_format_like(example, order) for order in (["yMd"] if starts_with_year else ["dMy", "Mdy", "yMd"]))
    return list(dict.fromkeys(filter(None, patterns)))


def _format_like(example: str, order: str) -> str | None:
    on_twelve_hours = re.search(r"(?i)(?<![a-z])[AP]M\b", example)
    letters = [*order, "h" if on_twelve_hours else "H", "m", "s", "S"]
    parts: list[tuple[bool, str]] = []  # whether each is plain text, and its spelling
    for part in _PART.finditer(example):
        text = part[0]
        if part["offset"]:
            parts.append((False, "XXX" if ":" in text else "XX"))
        elif part["number"]:
            if (pattern := _number_like(text, letters)) is None:
                return None
            parts.append((False, pattern))
        elif _MONTH.fullmatch(text):
            if not letters or letters.pop(0) != "M":
                return None
            parts.append((False, "MMM" if len(text) == 3 else "MMMM"))
        elif text.upper() in ("AM", "PM"):
            parts.append((False, "a"))
        elif text.isalpha() and text not in _WORDS_BETWEEN_FIELDS:
            return None  # it may be a zone or "afternoon", which must not pass for mere text
        else:
            parts.append((True, text))
    if set(letters) & set(order):
        return None
    runs = ((is_text, "".join(text for _, text in run)) for is_text, run in groupby(parts, lambda part: part[0]))
    return "".join(_quoted(text) if is_text else text for is_text, text in runs)


def _number_like(digits: str, letters: list[str]) -> str | None:
    """The pattern for a run of digits, which may be several fields. Their letters are taken off the list."""
    if letters[:1] == ["S"]:
        return letters.pop(0) * min(len(digits), 9)
    if letters and len(digits) <= 2:
        return "yy" if (letter := letters.pop(0)) == "y" else letter
    pattern = ""
    while letters and len(pattern) < len(digits):
        letter = letters.pop(0)
        pattern += letter * {"y": 4, "S": min(len(digits) - len(pattern), 9)}.get(letter, 2)
    return pattern if len(pattern) == len(digits) else None


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'" if re.search(r"[A-Za-z'\[\]{}#]", text) else text
