"""The Spark session and the queries in sql/. Importing this package does not import pyspark."""

from pipeline.spark.failures import plain_errors
from pipeline.spark.queries import query, write_parquet
from pipeline.spark.sessions import find_java, session

__all__ = ["find_java", "plain_errors", "query", "session", "write_parquet"]
