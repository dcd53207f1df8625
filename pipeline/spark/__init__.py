"""The Spark session and the queries in sql/. Importing this package does not import pyspark."""

from pipeline.spark.arrow import from_arrow, to_arrow
from pipeline.spark.failures import plain_errors, refusal
from pipeline.spark.queries import query, write_parquet
from pipeline.spark.sessions import find_java, session

__all__ = ["find_java", "from_arrow", "plain_errors", "query", "refusal", "session", "to_arrow", "write_parquet"]
