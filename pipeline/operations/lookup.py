"""Looks users up as the mixing service would."""

from contextlib import closing

from feedquota_client import Quota, QuotaReader
from pipeline.errors import FeedquotaError
from pipeline.feed import Feed
from pipeline.publishing.control import Control
from pipeline.workdir.pointer import Pointer


def get_quotas(feed: Feed, user_ids: list[str], count: int | None = None, request_id: str | None = None) -> list[Quota]:
    """What the mixing service would get, except that a Redis with nothing to give is an error."""
    redis = feed.settings.redis
    with feed.redis() as session:
        if Control(session).read("pointer", Pointer) is None:
            raise FeedquotaError(
                f'Nothing is live in the namespace "{redis.namespace}". '
                "Run `feedquota run`, or `feedquota publish` if Redis was emptied."
            )
        reader = QuotaReader.from_url(session.url, namespace=redis.namespace, deadline=redis.timeout.total_seconds())
        with closing(reader):
            return reader.get_many(user_ids, count, request_id=request_id)
