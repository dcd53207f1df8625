"""Reads what a team's own model wrote: a number for each user and each token or slot."""

from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline.config.clicks import LONGEST_USER_ID
from pipeline.errors import InputError
from pipeline.logs.columns import as_number, identifier, named_columns
from pipeline.logs.files import list_files, read_files
from pipeline.spark import query


def read_scores(spark: SparkSession, location: str, names: list[str], *, by_day: bool = False) -> DataFrame:
    """Columns: user_id, day (null for every day) and probabilities, in the order of `names`."""
    tables = []
    for table in read_files(spark, list_files(location), location, ["user_id"]):
        way_out = f"It needs the columns user_id, {', '.join(names)}"
        table, column = named_columns(table, location, dict.fromkeys(["user_id", *names], way_out))
        tables.append(
            table.select(
                identifier(*column("user_id")).alias("user_id"),
                column("day" if by_day else "")[0].cast("string").alias("day"),
                F.array(*(as_number(*column(name)) for name in names)).alias("probabilities"),
            )
        )
    if not tables or (scores := reduce(DataFrame.union, tables)).isEmpty():
        raise InputError(f"{location} holds no scores. Check the path and the job that writes it.")
    if problems := query("score_problems", {"scores": scores}, longest_user_id=LONGEST_USER_ID).collect():
        found = "; ".join(f'{row.users:,} users {row.problem} (such as "{row.example}")' for row in problems)
        raise InputError(f"{location}: {found}. Correct the file, then rerun.")
    return scores
