"""The users table. It is read afresh where it is needed, and nothing from it is stored by user."""

import logging
from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline.config import Settings
from pipeline.config.tables import Names
from pipeline.errors import InputError
from pipeline.logs.joined import JoinedTable

_log = logging.getLogger(__name__)


def read_users(spark: SparkSession, settings: Settings, context: Sequence[Names] = ()) -> DataFrame:
    """Each user_id once, with its values of those contexts. `is_ambiguous` marks a user whose rows differ in them."""
    table = JoinedTable(spark, settings.users)
    rows = table.rows(integer_ids=settings.clicks.integer_ids, context=context)
    if rows.isEmpty():
        raise table.empty_error()
    if malformed := rows.where("malformed").count():
        _log.warning(
            f"Warning: {malformed:,} lines of %s are malformed, and left out. If its values have line breaks, set "
            "users.options.multiLine = true.",
            table.name,
        )
    users = rows.where(~F.col("malformed") & F.col("user_id").isNotNull())
    if users.isEmpty():
        raise InputError(f"{table.name}: no row has a user id. Check users.columns.user_id.")
    is_ambiguous = F.min("context") != F.max("context")
    return users.groupBy("user_id").agg(F.min("context").alias("context"), is_ambiguous.alias("is_ambiguous"))
