"""Between Spark's tables and Arrow's. Spark 4 does both by itself, and 3.5 neither."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import StructType

_ROWS_PER_BATCH = 10_000  # Spark's default


def to_arrow(table: DataFrame) -> pa.Table:
    from pyspark.sql.pandas.types import to_arrow_schema

    if hasattr(type(table), "toArrow"):
        return table.toArrow()
    batches = table._collect_as_arrow()  # type: ignore[operator]
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(table.schema).empty_table()


def from_arrow(spark: SparkSession, table: pa.Table) -> DataFrame:
    from pyspark.sql.pandas.types import from_arrow_schema

    schema = from_arrow_schema(table.schema)
    if spark.version < "4":
        return _stream_to_java(spark, table, schema)
    return spark.createDataFrame(table, schema)


def _stream_to_java(spark: SparkSession, table: pa.Table, schema: StructType) -> DataFrame:
    """Send a table as Spark 3.5 sends one of pandas, but without pandas, which loses null lists and nulls in lists."""
    from pyspark.sql import DataFrame
    from pyspark.sql.pandas.serializers import ArrowStreamSerializer
    from pyspark.sql.pandas.types import to_arrow_schema

    java: Any = spark._jvm
    batches = table.cast(to_arrow_schema(schema)).combine_chunks().to_batches(_ROWS_PER_BATCH)
    if not batches:
        return spark.createDataFrame([], schema).limit(0)  # the limit spares starting Python workers
    read_file, start_server = java.PythonSQLUtils.readArrowStreamFromFile, java.ArrowIteratorServer
    stream = spark.sparkContext._serialize_to_jvm(batches, ArrowStreamSerializer(), read_file, start_server)
    return DataFrame(java.PythonSQLUtils.toDataFrame(stream, schema.json(), spark._jsparkSession), spark)
