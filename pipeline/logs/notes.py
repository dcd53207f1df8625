"""What a file says of a column's type that Spark does not see. It travels as a note in the field's metadata."""

from collections.abc import Callable
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

DURATION_UNIT = "feedquota.duration_unit"  # of a timedelta
NANOSECONDS = "feedquota.nanoseconds"  # a time, which Spark reads as a number
WALL_CLOCK_IN = "feedquota.wall_clock_in"  # a time without a zone, which Spark takes for an instant in this one
UUID = "feedquota.uuid"
UNREADABLE_TYPE = "feedquota.unreadable_type"

Notes = dict[str, Any]


def with_notes(schema: T.StructType, notes_on: Callable[[tuple[str, ...], T.DataType], Notes]) -> T.StructType:
    """The schema with the notes that `notes_on` gives for each field's path and type."""

    def noted(struct: T.StructType, above: tuple[str, ...]) -> T.StructType:
        fields = []
        for field in struct:
            path, kind = (*above, field.name), field.dataType
            if isinstance(kind, T.StructType):
                fields.append(T.StructField(field.name, noted(kind, path)))
            else:
                fields.append(T.StructField(field.name, kind, metadata=notes_on(path, kind)))
        return T.StructType(fields)

    return noted(schema, ())


def as_noted(column: Column, field: T.StructField) -> tuple[Column, T.DataType]:
    """The field's value as its file means it, and its type."""
    notes, kind = field.metadata, field.dataType
    if UUID in notes:
        parts = (F.substring(F.hex(column), start, length) for start, length in ((1, 8), (9, 4), (13, 4), (17, 4)))
        dashed = F.concat_ws("-", *parts, F.substring(F.hex(column), 21, 12))
        return F.when(column.isNotNull(), F.lower(dashed)), T.StringType()
    if NANOSECONDS in notes:
        column, kind = F.timestamp_micros(F.call_function("div", column, F.lit(1000))), T.TimestampType()
    if zone := notes.get(WALL_CLOCK_IN):
        column = F.convert_timezone(F.current_timezone(), F.lit(zone), column.cast("timestamp_ntz"))
        kind = T.TimestampNTZType()
    return column, kind


def columns_as_noted(table: DataFrame, schema: T.StructType) -> DataFrame:
    """Convert the table's own columns, which SQL may use. Nested fields are converted when a path names them."""
    for field in schema:
        if field.metadata.keys() & {UUID, NANOSECONDS, WALL_CLOCK_IN}:
            table = table.withColumn(field.name, as_noted(table[f"`{field.name}`"], field)[0])
    return table
