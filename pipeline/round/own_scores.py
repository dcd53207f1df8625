"""A team's own scores, in place of the first two stages."""

from pyspark.sql import functions as F

from pipeline import revisions
from pipeline.artefacts.drafts import Draft
from pipeline.artefacts.manifests import Scores
from pipeline.cutoff import Cutoff, epoch_ms
from pipeline.feed import Feed
from pipeline.logs.listing import list_files
from pipeline.logs.score_files import read_scores
from pipeline.sequences.erased import without_erased
from pipeline.spark import write_parquet


def import_scores(feed: Feed, cutoff: Cutoff, location: str) -> Scores:
    """Store the scores at `location`, which has user_id and a column for each token that has a slot."""
    clicks = feed.settings.clicks
    tokens = [token for token in feed.settings.tokens if feed.settings.modalities[token].slot]
    # A user who was erased within the lookback window is dropped, since the team's model may have used those clicks.
    start = epoch_ms(cutoff.start_of(cutoff.window(clicks.lookback_days)[0]))

    def write(draft: Draft[Scores]) -> Scores:
        with feed.spark(f"read {location}") as spark:
            scores = read_scores(spark, location, tokens, clicks).drop("day")
            events = scores.withColumn("time", F.lit(start))
            kept = without_erased(events, feed.workdir.erasures, start, integer_ids=clicks.integer_ids)
            write_parquet(kept.drop("time"), draft.uri)
        return draft.manifest(bundle=None, tokens=tokens, scored=0)

    inputs = [list_files(location), tokens, clicks.integer_ids, clicks.ignore_users]
    return feed.artefacts.build(Scores, cutoff, [*inputs, *revisions.in_name(revisions.OWN_SCORES)], write)
