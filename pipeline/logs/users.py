"""The users table. It is read afresh where it is needed, and nothing from it is stored by user."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline.config import Settings
from pipeline.errors import InputError
from pipeline.logs.joined import JoinedTable


def read_users(spark: SparkSession, settings: Settings) -> DataFrame:
    """Each user_id once."""
    table = JoinedTable(spark, settings.users)
    rows = table.rows(integer_ids=settings.clicks.integer_ids)
    if rows.isEmpty():
        raise table.empty_error()
    users = rows.where(~F.col("malformed") & F.col("user_id").isNotNull()).select("user_id").distinct()
    if users.isEmpty():
        raise InputError(f"{table.name}: no row has a user id. Check users.columns.user_id.")
    return users
