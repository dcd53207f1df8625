"""Between Spark's tables and Arrow's. Spark 4 does both by itself, and 3.5 neither."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def to_arrow(table: DataFrame) -> pa.Table:
    from pyspark.sql.pandas.types import to_arrow_schema

    if hasattr(type(table), "toArrow"):
        return table.toArrow()
    batches = table._collect_as_arrow()  # type: ignore[operator]
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(table.schema).empty_table()


def from_arrow(spark: SparkSession, table: pa.Table) -> DataFrame:
    import pandas as pd
    from pyspark.sql.pandas.types import from_arrow_schema

    rows = table.to_pandas(types_mapper=pd.ArrowDtype) if spark.version < "4" else table
    return spark.createDataFrame(rows, from_arrow_schema(table.schema))
