"""Runs the queries in sql/, and stores their results."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pipeline import shipped

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def query(name: str, tables: dict[str, DataFrame], **parameters: Any) -> DataFrame:
    """Run sql/NAME.sql, with `tables` as its {placeholders} and `parameters` bound to its :names."""
    spark = next(iter(tables.values())).sparkSession
    return spark.sql((shipped.SQL / f"{name}.sql").read_text(encoding="utf-8"), args=parameters, **tables)


def write_parquet(table: DataFrame, uri: str, *partition_by: str) -> None:
    # Trying a dictionary on ids, times and hashes nearly doubles the time that a snapshot takes.
    options = {"parquet.enable.dictionary": "false", "parquet.enable.dictionary#token.list.element": "true"}
    table.write.options(**options).partitionBy(*partition_by).parquet(uri)
