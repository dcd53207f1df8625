"""A team's own scores, in place of the first two stages."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline import revisions
from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.digest import digest
from pipeline.feed import Feed
from pipeline.logs.erased import without_erased
from pipeline.logs.listing import list_files
from pipeline.logs.score_files import read_scores
from pipeline.spark import write_parquet
from pipeline.workdir.manifests import Scores
from pipeline.workdir.tickets import take_ticket


def import_scores(feed: Feed, cutoff: Cutoff, location: str) -> Scores:
    """`location` has user_id and a column for each token that has a slot."""
    artefacts, ticket = feed.workdir.artefacts, take_ticket()
    tokens = [token for token in feed.settings.tokens if feed.settings.modalities[token].slot]
    clicks = feed.settings.clicks
    reading = tokens, clicks.integer_ids, clicks.ignore_users, *revisions.in_name(revisions.OWN_SCORES)
    name = f"{cutoff.label}-{digest(list_files(location), *reading)}"
    scores = artefacts.reusable(Scores, name)
    if scores is None:
        attempt = artefacts.begin(Scores, name, cutoff)
        with feed.spark(f"read {location}") as spark:
            table = _of_users_not_erased(feed, cutoff, read_scores(spark, location, tokens, clicks).drop("day"))
            write_parquet(table, artefacts.data_uri(attempt))
        users = artefacts.count_rows(attempt)
        scores = artefacts.commit(Scores(**attempt.finish(), users=users, bundle=None, tokens=tokens, scored=0))
    feed.workdir.tickets.stamp(scores, ticket)
    return scores


def _of_users_not_erased(feed: Feed, cutoff: Cutoff, scores: DataFrame) -> DataFrame:
    """Their model may have used any click of the lookback window, so each score counts as the window's first click."""
    start = epoch_ms(cutoff.start_of(cutoff.window(feed.settings.clicks.lookback_days)[0]))
    events, integer_ids = scores.withColumn("time", F.lit(start)), feed.settings.clicks.integer_ids
    return without_erased(events, feed.workdir.erasures, start, integer_ids=integer_ids).drop("time")
