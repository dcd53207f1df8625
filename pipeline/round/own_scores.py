"""A team's own scores, in place of the first two stages."""

from pipeline import revisions
from pipeline.cutoff import Cutoff
from pipeline.digest import digest
from pipeline.feed import Feed
from pipeline.logs.files import list_files
from pipeline.logs.score_files import read_scores
from pipeline.spark import write_parquet
from pipeline.workdir.artefacts import take_ticket
from pipeline.workdir.manifests import Scores


def import_scores(feed: Feed, cutoff: Cutoff, location: str) -> Scores:
    """`location` has user_id and a column for each token that has a slot."""
    artefacts, ticket = feed.workdir.artefacts, take_ticket()
    tokens = [token for token in feed.settings.tokens if feed.settings.modalities[token].slot]
    name = f"{cutoff.label}-{digest(list_files(location), tokens, *revisions.in_name(revisions.OWN_SCORES))}"
    scores = artefacts.find(Scores, name)
    if scores is None:
        attempt = artefacts.begin(Scores, name, cutoff)
        with feed.spark(f"read {location}") as spark:
            write_parquet(read_scores(spark, location, tokens).drop("day"), artefacts.data_uri(attempt))
        users = artefacts.count_rows(attempt)
        scores = artefacts.commit(Scores(**attempt.finish(), users=users, bundle=None, tokens=tokens, scored=0))
    artefacts.stamp(scores, ticket)
    return scores
