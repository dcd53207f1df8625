"""Brings a log's columns, whatever their names and types, into the one shape that sql/clicks.sql reads."""

from collections.abc import Callable
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from pipeline.config.clicks import ClickSettings, plain_name
from pipeline.errors import InputError
from pipeline.logs.files import ADDED, FILE, MALFORMED

# An epoch number's unit follows from its size: these bounds are 1985 to 2128 in seconds.
_EPOCH_RANGE = (5e8, 5e9)
_DATE_SPELLINGS = (
    (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", "$1-$2-$3"),
    (r"^(\d\d?)\.(\d\d?)\.(\d{4})", "$3-$2-$1"),  # with dots the day always comes first, unlike with slashes
)


def named_columns(
    table: DataFrame, source: str, required: dict[str, str]
) -> tuple[DataFrame, Callable[[str], tuple[Column, T.DataType]]]:
    """The table, and a way to get a column and its type by a loosely spelled name. An absent column is null.

    `required` has the way out for each column that must be there.
    """
    places: dict[str, list[int]] = {}
    for place, name in enumerate(table.columns):
        places.setdefault(plain_name(name), []).append(place)
    for name, way_out in required.items():
        if plain_name(name) not in places:
            present = ", ".join(column for column in table.columns if column not in ADDED)
            raise InputError(f'{source} has no column "{name}" (it has: {present[:300]}). {way_out}.')
    numbered = table.toDF(*(f"_{place}" for place in range(len(table.columns))))

    def column(name: str) -> tuple[Column, T.DataType]:
        found = places.get(plain_name(name), []) if name else []
        if len(found) > 1:
            raise InputError(f'{source} has {len(found)} columns named "{name}". Rename or drop all but one.')
        if not found:
            return F.lit(None).cast("string"), T.StringType()
        return F.col(f"_{found[0]}"), numbered.schema[found[0]].dataType

    return numbered, column


def standard_columns(log: DataFrame, settings: ClickSettings, source: str) -> DataFrame:
    """Columns: user_id, time (epoch ms), modality, item_id, duration, malformed, partition_day, and two as text."""
    required = settings.columns.required().items()
    log, column = named_columns(
        log, source, {name: f"Set clicks.columns.{role} to its name" for role, name in required}
    )
    names = settings.columns
    folder = F.substring_index(F.substring_index(column(FILE)[0], f"/{settings.partition_column}=", -1), "/", 1)
    partition = column(settings.partition_column)[0].cast("string") if settings.table else folder
    return log.select(
        identifier(*column(names.user_id)).alias("user_id"),
        as_epoch_ms(*column(names.event_time), settings.time_format).alias("time"),
        column(names.event_time)[0].cast("string").alias("time_text"),
        identifier(*column(names.modality)).alias("modality"),
        identifier(*column(names.item_id)).alias("item_id"),
        as_number(*column(names.duration)).alias("duration"),
        column(names.duration)[0].cast("string").alias("duration_text"),
        column(MALFORMED)[0].isNotNull().alias("malformed"),
        F.coalesce(partition.try_cast("date"), F.try_to_date(partition, "yyyyMMdd")).alias("partition_day"),
    )


def identifier(value: Column, kind: T.DataType) -> Column:
    """As text. pandas turns integer ids into floats as soon as one is missing: 42.0 is user 42."""
    if isinstance(kind, T.FloatType | T.DoubleType):
        exact = 2**53 if isinstance(kind, T.DoubleType) else 2**24
        value = F.when((F.abs(value) < exact) & (value == F.rint(value)), value.cast("bigint"))
    return value.cast("string")


def as_number(value: Column, kind: T.DataType) -> Column:
    """Null where unreadable. 12,5 has a decimal comma, but 1,250 could be either."""
    if isinstance(kind, T.NumericType):
        return value.cast("float")
    text = value.cast("string")
    with_comma = F.when(~text.rlike(r"^[1-9]\d?\d?,\d\d\d$"), F.translate(text, ",", ".").try_cast("float"))
    return F.when(text.contains(","), with_comma).otherwise(text.try_cast("float"))


def as_epoch_ms(value: Column, kind: T.DataType, time_format: str | None) -> Column:
    """Null where unreadable. A time without a zone is read in the session's."""
    if isinstance(kind, T.TimestampType | T.TimestampNTZType | T.DateType):
        return F.unix_millis(value.cast("timestamp"))
    text = F.trim(value.cast("string"))
    if time_format:
        return F.unix_millis(F.try_to_timestamp(text, F.lit(time_format)))
    if isinstance(kind, T.NumericType):
        return _from_epoch(value)
    iso = reduce(lambda spelled, rule: F.regexp_replace(spelled, *rule), _DATE_SPELLINGS, text)
    # Spark would also take "2026" or "10:15" for a time, so it only gets text that starts with a whole date.
    return (
        F.when(text.rlike(r"^\d{4}-\d\d?-\d"), F.unix_millis(text.try_cast("timestamp")))
        .when(iso != text, F.unix_millis(iso.try_cast("timestamp")))
        .otherwise(_from_epoch(text))
    )


def _from_epoch(value: Column) -> Column:
    size, exact = value.try_cast("double"), value.try_cast("decimal(25, 6)")
    low, high = _EPOCH_RANGE
    in_each_unit = (
        F.when(size.between(low * 1000**step, high * 1000**step), F.floor(exact * 1000 / 1000**step).cast("bigint"))
        for step in range(4)  # seconds, milliseconds, microseconds, nanoseconds
    )
    return F.coalesce(*in_each_unit)
