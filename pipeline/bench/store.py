"""Publishing speed, bytes per user, and what a lookup costs while Redis is idle, being written and frozen."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import redis

from feedquota_client import QuotaReader
from pipeline.artefacts.manifests import Quotas, Scores
from pipeline.bench.sandbox import sandbox
from pipeline.config import Settings
from pipeline.cutoff import DAY, Cutoff, yesterday
from pipeline.feed import Feed
from pipeline.records import Json
from pipeline.round.own_scores import import_scores
from pipeline.round.plan import RoundScores
from pipeline.round.publish import publish
from pipeline.round.round import Round
from pipeline.simulation.clicks import user_ids

_LOOKUPS = 20_000


def measure(configured: Settings, users: int, peer: Callable[[str, str], Json] | None = None) -> Json:
    """Time publishing and lookups. `peer` adds figures of its own, from the quotas' folder and the Redis's URL."""
    with sandbox(configured) as (capped, folder):
        limits = capped.settings.redis
        without_cap = limits.model_copy(update={"max_users_per_second": 0})
        uncapped = Feed(capped.settings.model_copy(update={"redis": without_cap}))
        assert limits.url
        url = limits.url.get_secret_value()
        server = redis.Redis.from_url(url)
        oldest, older, newest = _simulated_scores(capped, folder, users)
        publish(uncapped, _allocate(capped, oldest))  # starts Spark's Python workers
        second = _allocate(capped, newest)
        started = time.perf_counter()
        first = _allocate(capped, older)
        bucketing = time.perf_counter() - started
        server.flushall()
        empty = server.info("memory")["used_memory"]
        started = time.perf_counter()
        publish(uncapped, first)
        publishing = time.perf_counter() - started
        result = {
            "users": users,
            # Rounding the quotas and sorting them into buckets is done beforehand, by the quotas stage.
            "bucket_and_publish_users_per_second": users / (bucketing + publishing),
            "publish_users_per_second": users / publishing,
            "bytes_per_user": (server.info("memory")["used_memory"] - empty) / users,
        }
        result |= _idle(url, server, users)
        # The mixing service is another process, and must not share this one's interpreter lock.
        context = multiprocessing.get_context("spawn")
        with context.Manager() as manager, ProcessPoolExecutor(1, context) as pool:
            ready, done = manager.Event(), manager.Event()
            polled = pool.submit(_poll, url, _some_users(users, _LOOKUPS), ready, done)
            ready.wait(60)
            started = time.perf_counter()
            try:
                publish(capped, second)
            finally:
                done.set()
            result["capped_users_per_second"] = users / (time.perf_counter() - started)
            result["get_p99_us_idle"], result["get_p99_us_publishing"] = polled.result()
        return result | _frozen(url, server) | (peer(f"{capped.settings.workdir}/{first.ref}", url) if peer else {})


def _simulated_scores(feed: Feed, folder: Path, users: int) -> list[Scores]:
    settings = feed.settings
    scores = np.random.default_rng(0).dirichlet(np.ones(len(settings.tokens)), users)
    columns = dict(zip(settings.tokens, scores.T, strict=True))
    pq.write_table(pa.table({"user_id": user_ids(0, users), **columns}), folder / "scores.parquet")
    cutoffs = (Cutoff.after(yesterday(settings.timezone) - DAY * back, settings.timezone) for back in (2, 1, 0))
    return [import_scores(feed, cutoff, str(folder / "scores.parquet")) for cutoff in cutoffs]


def _allocate(feed: Feed, scores: Scores) -> Quotas:
    return Round(feed).quotas(RoundScores(scores))


def _some_users(users: int, count: int) -> list[str]:
    return user_ids(0, users).take(np.random.default_rng(1).integers(users, size=count)).to_pylist()


def _microseconds(call: Callable[[str], object], keys: list[str]) -> list[float]:
    times = []
    for key in keys:
        started = time.perf_counter()
        call(key)
        times.append((time.perf_counter() - started) * 1e6)
    return times


def _idle(url: str, server: redis.Redis, users: int) -> Json:
    reader = QuotaReader.from_url(url)
    ids = _some_users(users, _LOOKUPS // 20)
    server.set("bare", "0|1,4,3,2|1000,4000,3000,2000")
    # In turns, so that both meet the same conditions.
    turns = [(_microseconds(reader.get, ids), _microseconds(server.get, ["bare"] * len(ids))) for _ in range(20)]
    ours, bare = np.median(turns, axis=(0, 2)).tolist()
    return {"get_median_us": ours, "bare_get_median_us": bare}


def _poll(url: str, ids: list[str], ready: Event, done: Event) -> list[float]:
    """The p99 of back-to-back lookups before `ready`, and from then until `done`."""
    reader = QuotaReader.from_url(url)
    idle = _microseconds(reader.get, ids * 3)
    ready.set()
    busy: list[float] = []
    while not busy or not done.is_set():
        busy += _microseconds(reader.get, ids[:2000])
    return [float(np.quantile(times, 0.99)) for times in (idle, busy)]


def _frozen(url: str, server: redis.Redis) -> Json:
    reader = QuotaReader.from_url(url)
    server.execute_command("CLIENT", "PAUSE", 2000)
    return {"get_max_ms_frozen": max(_microseconds(reader.get, ["u0000000"] * 30)) / 1000}
