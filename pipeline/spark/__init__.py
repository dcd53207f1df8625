"""The Spark session and the queries in sql/. Importing this package does not import pyspark."""

from pipeline.spark.arrow import from_arrow, to_arrow
from pipeline.spark.failures import plain_errors, refusal
from pipeline.spark.queries import broadcast_if_small, by_user, query, write_parquet
from pipeline.spark.sessions import find_java, session
from pipeline.spark.sharing import confirm_shared

__all__ = [
    "broadcast_if_small",
    "by_user",
    "confirm_shared",
    "find_java",
    "from_arrow",
    "plain_errors",
    "query",
    "refusal",
    "session",
    "to_arrow",
    "write_parquet",
]
