"""Runs a query of sql/ on a few rows, and gives back plain rows to compare."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pyarrow as pa
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from pipeline.spark import from_arrow, query

# Its evening is UTC's next day, and it changes its clocks, on 8 March and 1 November 2026.
ZONE = ZoneInfo("America/New_York")

# Tables that pass from one query to the next.
JUDGED_CLICKS = (
    "partition_day DATE, user_id STRING, time BIGINT, token TINYINT, duration FLOAT, has_item BOOLEAN, "
    "row_hash BIGINT, problem STRING, bad_value STRING, "
    "file STRING, odd_id STRING, item_id_found BOOLEAN, duration_found BOOLEAN, "
    "stated_duration FLOAT, unknown_item BIGINT, context ARRAY<STRING>"
)
GOOD_CLICKS = "user_id STRING, time BIGINT, row_hash BIGINT, token TINYINT, duration FLOAT"
SEQUENCES = "user_id STRING, token ARRAY<TINYINT>, time ARRAY<BIGINT>, duration ARRAY<FLOAT>, row_hash ARRAY<BIGINT>"
SCORES = "user_id STRING, sequence_hash BIGINT, probabilities ARRAY<FLOAT>"


def ms(local_time):
    return int(datetime.fromisoformat(local_time).replace(tzinfo=ZONE).timestamp() * 1000)


def schema_of(spark, columns):
    return spark.range(0).select(F.from_json(F.lit(""), columns)).schema[0].dataType


def table(spark, columns, rows):
    """A row is a tuple of every column, or a dict that leaves out the null ones."""
    schema = schema_of(spark, columns)
    records = [row if isinstance(row, dict) else dict(zip(schema.names, row, strict=True)) for row in rows]
    unknown = set().union(*records) - set(schema.names)
    assert not unknown, f"{unknown} not among the columns {schema.names}"
    # From Arrow, so that no Python worker has to start.
    return from_arrow(spark, pa.Table.from_pylist(records, to_arrow_schema(schema)))


class Query:
    """sql/NAME.sql, with the columns that its caller gives it and expects back, and default parameters."""

    def __init__(self, name, reads, returns, *, ordered=False, **parameters):
        self.name, self.reads, self.returns = name, reads, returns
        self.ordered, self.parameters = ordered, parameters

    def frame(self, spark, **given):
        """`given` has rows for the tables and values for the parameters. A table that it leaves out is empty."""
        tables = {name: table(spark, columns, given.pop(name, [])) for name, columns in self.reads.items()}
        result = query(self.name, tables, **self.parameters | given)
        # Callers take columns by name, so their order is no promise.
        columns = {field.name: field.dataType.simpleString() for field in schema_of(spark, self.returns)}
        assert dict(result.dtypes) == columns, f"sql/{self.name}.sql returns {result.dtypes}, not {columns}"
        return result.select(*columns)

    def __call__(self, spark, **given):
        """The rows, sorted with nulls first unless the query promises an order."""
        rows = self.frame(spark, **given).collect()
        return rows if self.ordered else sorted(rows, key=lambda row: [(value is not None, value) for value in row])
