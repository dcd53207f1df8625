"""Reads what a team's own model wrote: a number for each user and each token or slot."""

from functools import partial, reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pipeline.config.clicks import LONGEST_USER_ID, ClickSettings
from pipeline.errors import InputError
from pipeline.logs.columns import as_number, is_nested
from pipeline.logs.fields import Fields
from pipeline.logs.files import FileReader, Scan
from pipeline.logs.ids import check_ids, identifier, is_ignored
from pipeline.logs.lines import FILE, MALFORMED
from pipeline.logs.listing import Location
from pipeline.logs.values import first_of
from pipeline.spark import query


def read_scores(
    spark: SparkSession, location: str, names: list[str], ids: ClickSettings, *, by_day: bool = False
) -> DataFrame:
    """Read and check the scores: user_id, day (null for every day) and probabilities in the order of `names`."""

    def standard(scan: Scan) -> DataFrame:
        fields = Fields(scan.table, scan.name)
        way_out = f"It needs the columns user_id, {', '.join(names)}"
        user, *scores = (fields.values([name], way_out) for name in ("user_id", *names))
        user_id = first_of(user, partial(identifier, integer_ids=ids.integer_ids))
        is_whole = fields.exactly(MALFORMED).column.isNull()
        probabilities = [F.when(is_whole, first_of(score, as_number).cast("float")) for score in scores]
        return fields.table.where(~(is_whole & is_ignored(user_id, ids))).select(
            F.when(~first_of(user, is_nested), user_id).alias("user_id"),
            first_of(fields.values(["day"] if by_day else []), lambda day: day.text).alias("day"),
            F.array(*probabilities).alias("probabilities"),
            fields.exactly(FILE).column.alias("file"),
        )

    folder = Location(location)
    tables = list(map(standard, FileReader(spark, folder, ["user_id"]).read(folder.files())))
    if not tables or (scores := reduce(DataFrame.union, tables)).isEmpty():
        raise InputError(f"{location} holds no scores. Check the path and the job that writes it.")
    check_ids(location, scores)
    if problems := query("score_problems", {"scores": scores}, longest_user_id=LONGEST_USER_ID).collect():
        found = "; ".join(f'{row.users:,} users {row.problem} (such as "{row.example}")' for row in problems)
        raise InputError(f"{location}: {found}. Correct the file, then rerun.")
    return scores.drop("file")
