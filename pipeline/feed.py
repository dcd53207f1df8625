"""Opens what the settings name."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any

from pipeline import spark
from pipeline.config import Settings
from pipeline.config.redis import EMBEDDED
from pipeline.errors import InputError
from pipeline.publishing.buckets import part_count
from pipeline.publishing.embedded import embedded_redis
from pipeline.publishing.publisher import Publisher, Writers
from pipeline.publishing.session import Session
from pipeline.workdir import Artefact, Workdir

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_FEWEST_PARTS_FOR_SPARK = 6  # about 700,000 users
_MOST_WRITERS = 32


@contextmanager
def open_spark(settings: Settings, doing: str) -> Iterator[SparkSession]:
    """The session stays up for the next stage."""
    clicks = settings.clicks
    reads_catalog = bool(clicks.table or (clicks.query and not clicks.views))
    with spark.plain_errors(doing):
        yield spark.session(settings.spark, settings.timezone, hive=reads_catalog)


@contextmanager
def open_redis(settings: Settings) -> Iterator[Session]:
    if settings.redis.url is None:
        raise InputError(f'The config names no Redis. Set redis.url to a redis:// URL, or to "{EMBEDDED}" for a trial.')
    with ExitStack() as stack:
        url = settings.redis.url.get_secret_value()
        if settings.redis.is_embedded:
            url = stack.enter_context(embedded_redis(Workdir(settings.workdir).embedded_redis_folder()))
        yield stack.enter_context(closing(Session(url, settings.redis)))


@contextmanager
def open_publisher(settings: Settings) -> Iterator[Publisher]:
    with open_redis(settings) as session:
        yield Publisher(session, Workdir(settings.workdir))


def writers_for(settings: Settings, quotas: Artefact) -> Writers:
    """Spark's executors, unless the version is so small that this process is done before they could start."""
    if part_count(quotas) < _FEWEST_PARTS_FOR_SPARK or settings.redis.is_embedded:
        return Writers()

    def run(write: Callable[[range], Any], shares: list[range]) -> list[Any]:
        with open_spark(settings, "write the quotas") as session:
            return session.sparkContext.parallelize(shares, len(shares)).map(write).collect()

    with open_spark(settings, "write the quotas") as session:
        return Writers(min(session.sparkContext.defaultParallelism, _MOST_WRITERS), run)
