"""A team's own scores, in place of the first two stages."""

from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.feed import open_spark
from pipeline.logs.files import list_files
from pipeline.logs.score_files import read_scores
from pipeline.round.stages import take_ticket
from pipeline.spark import write_parquet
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
            write_parquet(read_scores(spark, location, tokens).drop("day"), workdir.data_uri(attempt))
        users = workdir.count_rows(attempt)
        imported = workdir.commit(attempt, bundle=None, tokens=tokens, users=users, scored=0)
    workdir.stamp(imported, ticket)
    return imported.ref
