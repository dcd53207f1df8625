"""Takes a team's own scores in place of the sequences and scores stages."""

from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.jobs.resources import open_spark
from pipeline.jobs.stages import take_ticket
from pipeline.sequences.columns import identifier, named_columns
from pipeline.sequences.files import list_files, read_files
from pipeline.spark import query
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
            tables = [_scores_in(table, tokens, location) for table in read_files(spark, files, location, ["user_id"])]
            if not tables or (scores := reduce(DataFrame.union, tables)).isEmpty():
                raise InputError(f"{location} holds no scores. Check the path and the job that writes it.")
            if problems := query("score_problems", {"scores": scores}).collect():
                found = "; ".join(f'{row.users:,} users {row.problem} (such as "{row.example}")' for row in problems)
                raise InputError(f"{location}: {found}. Correct the file, then rerun.")
            scores.write.parquet(workdir.data_uri(attempt))
        users = workdir.count_rows(attempt)
        imported = workdir.commit(attempt, bundle=None, tokens=tokens, users=users, scored=0)
    workdir.stamp(imported, ticket)
    return imported.ref


def _scores_in(table: DataFrame, tokens: list[str], location: str) -> DataFrame:
    way_out = "It needs user_id and a column for each token with a slot under [modalities]"
    table, column = named_columns(table, location, dict.fromkeys(["user_id", *tokens], way_out))
    probabilities = F.array(*(column(token)[0].try_cast("float") for token in tokens))
    return table.select(identifier(*column("user_id")).alias("user_id"), probabilities.alias("probabilities"))
