"""Times as people and tools spell them. A spelling that could mean two instants is unreadable."""

import re
from functools import reduce

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.logs.values import Value

# An epoch number's unit follows from its size: these bounds are 1985 to 2128 in seconds.
_EPOCH_RANGE = (5e8, 5e9)
# Not 1.77262E+12, which a spreadsheet has rounded.
_EPOCH = r"^(?!\d\.\d{1,5}E\+)\+?\d+\.?\d*([eE]\+?\d+)?$"
_ISO = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"({'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(\d\d?)(?:st|nd|rd|th|\.)?"
_BEFORE_THE_TIME = r"(?:,? +(?:at +)?|[:T]|$)"
_OFFSETS = {"WEST": "+01", "CEST": "+02", "EEST": "+03", "MSK": "+03", "HKT|SGT": "+08", "KST": "+09", "AEST": "+10"}
_OFFSETS |= {"AEDT": "+11", "NZST": "+12", "NZDT": "+13", "EDT": "-04", "MDT": "-06", "PDT": "-07"}

# Applied in turn, these leave YYYY-M-D H:MM:SS and the zone.
_TO_ISO = (
    (r"[\s\u00a0\u202f]+", " "),
    (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r"^(\d{4})(?:[/.]|\u5e74)(\d\d?)(?:[/.]|\u6708)(\d\d?)\u65e5?,?", "$1-$2-$3"),
    (r"^(\d\d?)\.(\d\d?)\.(\d{4}),?", "$3-$2-$1"),  # with dots the day always comes first, unlike with slashes
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d):?(\d\d):?(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (rf"(?i)^{_DAY}[ /-]{_MONTH},?[ /-](\d{{4}}){_BEFORE_THE_TIME}", "$3-$2-$1 "),
    (rf"(?i)^{_MONTH}[ -]{_DAY},?[ -](\d{{4}}){_BEFORE_THE_TIME}", "$3-$1-$2 "),
    (rf"(?i)^{_MONTH} (\d\d?) (\d.*) (\d{{4}})$", "$4-$1-$2 $3"),
    *((f"(?i)-{month}-", f"-{number}-") for number, month in enumerate(_MONTHS, 1)),
    (r"(?i)^(\d{4}-\d\d?-\d\d?)Z?[ T]?$", "$1 00:00"),
    (r"^(\d{4}-\d\d?-\d\d?)[ Tt](\d\d?)$", "$1 $2:00"),
    (r"^(\d{4}-\d\d?-\d\d?)[ Tt](\d\d?:\d\d?)(?![:\d])", "$1 $2:00"),
    (r"(:\d\d),(\d)", "$1.$2"),
    (r"([+-]\d\d:?\d\d)(?: \(?[A-Za-z ]+\)?|\[.*\])$", "$1"),  # an offset says all that the zone's name would
    *((f" ({names})$", offset) for names, offset in _OFFSETS.items()),
    (r"(?<=\d)t(?=\d)", " "),
    (r"z$", "Z"),
)
# Java reads CST as Chicago, IST as India and BST as Bangladesh. These have one meaning, and it is Java's.
_CLEAR_ZONES = "GMT|EST|MST|HST|JST|CET|EET|WET|EAT|CAT"
AMBIGUOUS_ZONE = rf"(?<![A-Za-z/_])(?!{_CLEAR_ZONES}|OCT|SAT)[A-Z]{{2,3}}T(?![A-Za-z/_])"


def as_epoch_ms(value: Value, zone: str, time_format: str | None = None) -> Column:
    """Read a time, or null where it is unreadable. One that carries no zone is read in `zone`."""
    if isinstance(value.type, T.TimestampType):
        return F.unix_millis(value.column)
    if isinstance(value.type, T.TimestampNTZType | T.DateType):
        return _from_wall_clock(value.column, zone)
    text = F.trim(value.text)
    if time_format:
        return F.unix_millis(_by_format(text, time_format, zone))
    if isinstance(value.type, T.NumericType):
        return _from_epoch(value.column)
    return (
        F.when(text.rlike(f"{_ISO}$"), F.unix_millis(F.try_to_timestamp(F.concat(text, F.lit(f" {zone}")))))
        .when(text.rlike(rf"{_ISO}(Z|[+-]\d\d:\d\d)$"), F.unix_millis(F.try_to_timestamp(text)))
        .when(text.rlike(_EPOCH), _from_epoch(text))
        .otherwise(F.unix_millis(_from_words(text, zone)))
    )


def _from_wall_clock(time: Column, zone: str) -> Column:
    in_utc = F.convert_timezone(F.lit(zone), F.lit("UTC"), time.cast("timestamp_ntz"))
    seconds = (in_utc - F.lit("1970-01-01").cast("timestamp_ntz")).cast("interval second").cast("decimal(18, 6)")
    # The cast is faster, but knows only the session's zone.
    is_at_home = F.current_timezone() == zone
    return F.when(is_at_home, F.unix_millis(time.cast("timestamp"))).otherwise(F.floor(seconds * 1000).cast("bigint"))


def _from_words(text: Column, zone: str) -> Column:
    def read(iso: Column) -> Column:
        zoned = F.regexp_replace(iso, r"(?i)( \d\d?:\d\d?:\d\d?(?:\.\d*)?) ?([AP]M)?$", f"$1 $2 {zone}")
        on_twelve_hours = F.try_to_timestamp(F.regexp_replace(zoned, " +", " "), F.lit("yyyy-M-d h:mm:ss a VV"))
        # Spark would also take "2026" or "10:15" for a time, so it only gets text that starts with a whole date.
        is_clear = iso.rlike(r"^\d{4}-\d\d?-\d") & ~iso.rlike(AMBIGUOUS_ZONE)
        return F.when(is_clear, F.coalesce(F.try_to_timestamp(zoned), on_twelve_hours))

    # As a list of one, so that the long expression is written and worked out once.
    return F.transform(F.array(reduce(lambda spelled, rule: F.regexp_replace(spelled, *rule), _TO_ISO, text)), read)[0]


def _by_format(text: Column, pattern: str, zone: str) -> Column:
    as_given = F.try_to_timestamp(text, F.lit(pattern))
    if "z" in _letters(pattern):
        as_given = F.when(~text.rlike(AMBIGUOUS_ZONE), as_given)
    without_optional_zone = re.sub(r"\[[^\[\]]*[VzOXxZ][^\[\]]*\]", "", pattern)
    if set(_letters(without_optional_zone)) & set("VzOXxZ"):
        return as_given
    in_zone = F.try_to_timestamp(F.concat(text, F.lit(f"|{zone}")), F.lit(f"{without_optional_zone}|VV"))
    return in_zone if without_optional_zone == pattern else F.coalesce(in_zone, as_given)


def _letters(pattern: str) -> str:
    return re.sub(r"'[^']*'", "", pattern)


def _from_epoch(number: Column) -> Column:
    size, exact = number.cast("double"), number.cast("decimal(25, 6)")
    low, high = _EPOCH_RANGE
    in_each_unit = (
        F.when(size.between(low * 1000**step, high * 1000**step), F.floor(exact * 1000 / 1000**step).cast("bigint"))
        for step in range(4)  # seconds, milliseconds, microseconds, nanoseconds
    )
    return F.coalesce(*in_each_unit)
