"""Reads Parquet files, with what Arrow and pandas know of their types and Spark does not."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from pipeline.files.diagnosis import unreadable
from pipeline.logs.lines import FILE, ROW
from pipeline.logs.listing import File, Location

# Notes in a field's metadata, where Spark sees a bare number.
UNITS_A_SECOND = "feedquota.units_a_second"  # of a timedelta
NANOSECONDS_IN_UTC = "feedquota.nanoseconds_in_utc"  # of a time: false if it is wall-clock time
UNREADABLE_TYPE = "feedquota.unreadable_type"

_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SIGNED = {8: T.ShortType(), 16: T.IntegerType(), 32: T.LongType(), 64: T.DecimalType(20, 0)}


@dataclass(frozen=True)
class ParquetLayout:
    fields: tuple[pa.Field, ...]
    int96: frozenset[str]  # instants, which Arrow would present as nanoseconds without a zone

    @classmethod
    def of(cls, location: Location, file: File) -> "ParquetLayout | None":
        """Read a file's footer. None for a file without rows, whose types are often wrong."""
        try:
            footer = pq.read_metadata(location.path_of(file), filesystem=location.file_system)
        except (pa.ArrowException, OSError) as error:
            raise unreadable(file.name, error) from error
        int96 = frozenset(column.path for column in footer.schema if column.physical_type == "INT96")
        return cls(tuple(footer.schema.to_arrow_schema()), int96) if footer.num_rows else None

    def read(self, spark: SparkSession, uris: list[str]) -> DataFrame:
        try:
            schema = spark.read.parquet(uris[0]).schema
        except (AnalysisException, Py4JJavaError):  # for a type that it lacks, such as UUID, even in an unread column
            schema = self._readable(pa.struct(self.fields), "")
        stored = {field.name for field in self.fields}  # Spark adds the folders above a file
        schema = _annotated(T.StructType([field for field in schema if field.name in stored]), pa.struct(self.fields))
        table = spark.read.schema(schema).parquet(*uris)
        table = table.withColumns({FILE: F.col("_metadata.file_path"), ROW: F.col("_metadata.row_index") + 1})
        for field in schema:
            if NANOSECONDS_IN_UTC in field.metadata:
                table = table.withColumn(field.name, from_nanoseconds(table[f"`{field.name}`"], field)[0])
        for field in self.fields:
            if field.name not in schema.names:
                absent = F.lit(None).cast("string").alias(field.name, metadata={UNREADABLE_TYPE: str(field.type)})
                table = table.select("*", absent)
        return table

    def _readable(self, struct: pa.StructType, prefix: str) -> T.StructType:
        kinds = {field.name: self._spark_type(field.type, prefix + field.name) for field in struct}
        return T.StructType([T.StructField(name, kind) for name, kind in kinds.items() if kind])

    def _spark_type(self, kind: pa.DataType, path: str) -> T.DataType | None:
        if pa.types.is_struct(kind):
            return self._readable(kind, f"{path}.")
        if path in self.int96:
            return T.TimestampType()
        if pa.types.is_duration(kind) or _is_nanoseconds(kind):
            return T.LongType()
        if pa.types.is_unsigned_integer(kind):
            return _SIGNED[kind.bit_width]
        if isinstance(kind, pa.BaseExtensionType):
            return T.StringType() if pa.types.is_string(kind.storage_type) else None
        try:
            return None if pa.types.is_time(kind) else from_arrow_type(kind, prefer_timestamp_ntz=True)
        except TypeError:
            return None


def from_nanoseconds(number: Column, field: T.StructField) -> tuple[Column, T.DataType]:
    time = F.timestamp_micros(F.call_function("div", number, F.lit(1000)))
    if field.metadata[NANOSECONDS_IN_UTC]:
        return time, T.TimestampType()
    return F.convert_timezone(F.current_timezone(), F.lit("UTC"), time.cast("timestamp_ntz")), T.TimestampNTZType()


def _is_nanoseconds(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and kind.unit == "ns"


def _annotated(schema: T.StructType, stored: pa.StructType) -> T.StructType:
    fields = []
    for field in schema:
        kind, arrow = field.dataType, stored.field(field.name).type
        notes = {}
        if isinstance(kind, T.StructType) and pa.types.is_struct(arrow):
            kind = _annotated(kind, arrow)
        elif isinstance(kind, T.LongType) and pa.types.is_duration(arrow):
            notes = {UNITS_A_SECOND: _UNITS[arrow.unit]}
        elif isinstance(kind, T.LongType) and _is_nanoseconds(arrow):
            notes = {NANOSECONDS_IN_UTC: bool(arrow.tz)}
        fields.append(T.StructField(field.name, kind, metadata=notes))
    return T.StructType(fields)
