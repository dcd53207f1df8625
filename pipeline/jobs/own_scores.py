"""Reads a team's own model's output: scores to publish, or shares to evaluate."""

from functools import reduce

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline.columns import to_matrix
from pipeline.config import Settings
from pipeline.config.clicks import LONGEST_USER_ID
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.jobs.resources import open_spark
from pipeline.jobs.stages import take_ticket
from pipeline.sequences.columns import as_number, identifier, named_columns
from pipeline.sequences.files import list_files, read_files
from pipeline.spark import query, write_parquet
from pipeline.workdir import Workdir, digest


def import_scores(settings: Settings, cutoff: Cutoff, location: str) -> str:
    """`location` has user_id and a column for each token that has a slot. Returns a scores reference."""
    workdir, ticket = Workdir(settings.workdir), take_ticket()
    tokens = [token for token in settings.tokens if settings.modalities[token].slot]
    files = list_files(location)
    name = f"{cutoff.label}-{digest(files, tokens)}"
    imported = workdir.find("scores", name)
    if imported is None:
        attempt = workdir.new_attempt("scores", name, source=None, **cutoff.facts)
        with open_spark(settings, f"read {location}") as spark:
            write_parquet(_read_scores(spark, location, tokens).drop("day"), workdir.data_uri(attempt))
        users = workdir.count_rows(attempt)
        imported = workdir.commit(attempt, bundle=None, tokens=tokens, users=users, scored=0)
    workdir.stamp(imported, ticket)
    return imported.ref


def shares_for_cases(settings: Settings, location: str, user_ids: np.ndarray, days: np.ndarray) -> np.ndarray:
    """(cases, slots), NaN where `location` has no row. It has user_id, a column for each slot, and perhaps day."""
    with open_spark(settings, f"read {location}") as spark:
        cases = spark.createDataFrame(pa.table({"place": np.arange(len(days)), "user_id": user_ids, "day": days}))
        found = query(
            "shares_of_cases", {"cases": cases, "shares": _read_scores(spark, location, settings.slots, by_day=True)}
        ).toArrow()
    if not len(found):
        raise InputError(f"{location} has no row for any user and day that is tested. Check its user ids and days.")
    shares = np.full((len(days), len(settings.slots)), np.nan)
    shares[found["place"].to_numpy()] = to_matrix(found["probabilities"], len(settings.slots))
    return shares / shares.sum(axis=1, keepdims=True)


def _read_scores(spark: SparkSession, location: str, names: list[str], *, by_day: bool = False) -> DataFrame:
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
