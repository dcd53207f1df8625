"""A throwaway deployment, so that a benchmark never touches the configured workdir or Redis."""

import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import redis
from pydantic import SecretStr

from pipeline.config import Settings
from pipeline.config.clicks import ClickSettings
from pipeline.config.redis import RedisSettings
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.publishing import embedded_redis


@contextmanager
def sandbox(configured: Settings) -> Iterator[tuple[Feed, Path]]:
    """A feed with default settings but for [spark] and [model], and the folder that holds clicks/."""
    if not configured.spark.master.startswith("local"):
        raise InputError("This benchmark measures one machine. Run it with FEEDQUOTA_SPARK__MASTER='local[*]'.")
    with (
        tempfile.TemporaryDirectory(prefix="feedquota-bench-") as name,
        embedded_redis(Path(name, "redis"), persist=False) as url,
    ):
        clicks = ClickSettings(path=f"{name}/clicks")
        store = RedisSettings(url=SecretStr(_over_tcp(url)))
        kept = {"spark": configured.spark, "model": configured.model}
        settings = Settings(workdir=f"{name}/var", clicks=clicks, redis=store, **kept)
        yield Feed(settings), Path(name)


def _over_tcp(url: str) -> str:
    """Have the server listen on a port, and return that URL. A Unix socket would flatter the figures."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with redis.Redis.from_url(url) as server:
        server.config_set("bind", "127.0.0.1")
        server.config_set("port", port)
    return f"redis://127.0.0.1:{port}"
