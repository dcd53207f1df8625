"""A full round and then a refresh: their time by stage, and the peak memory of the whole process tree."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.bench.sandbox import sandbox
from pipeline.bench.scoring import fastest, untrained_predictor
from pipeline.config import Settings
from pipeline.cutoff import DAY, Cutoff, epoch_ms, yesterday
from pipeline.feed import Feed
from pipeline.models.bundle import Bundle, Facts
from pipeline.models.histories import Histories
from pipeline.records import Json
from pipeline.round.run import run_round
from pipeline.scoring.bundles import add_bundle
from pipeline.scoring.predictors import HstuPredictor
from pipeline.simulation.clicks import user_ids, write_clicks
from pipeline.workdir.manifests import Sequences
from pipeline.workdir.reports import Report

_CLICKING_SHARE = 0.05
_ENGINE_SAMPLE = 4000


def measure(configured: Settings, users: int, days: int) -> Json:
    with sandbox(configured) as (feed, folder):
        settings, artefacts = feed.settings, feed.workdir.artefacts
        model, zone = settings.model, settings.timezone
        cutoff = Cutoff.after(yesterday(zone) - DAY, zone)
        clicks = write_clicks(folder / "clicks", users, cutoff.window(days), zone)
        predictor = add_untrained_bundle(feed)
        with feed.spark("start"):
            pass

        with _watching_memory() as samples:
            full, full_seconds = _timed_round(feed, cutoff)
        _write_fresh_clicks(folder / "clicks", users, cutoff)
        refresh, refresh_seconds = _timed_round(feed, Cutoff(cutoff.instant + timedelta(hours=1), zone))

        snapshot = artefacts.open(Sequences, artefacts.names(Sequences)[0])
        file = artefacts.data_files(snapshot)[0]
        sample = Histories.from_arrow(next(pq.ParquetFile(file).iter_batches(_ENGINE_SAMPLE)))
        engine_rate = len(sample) / fastest(lambda: predictor.predict(sample))
    return {
        "preset": model.preset,
        "users": full.users,
        "clicks": clicks,
        "seconds": full_seconds,
        "stage_seconds": full.seconds,
        "peak_memory_mb": max(samples) / 1e6,
        "spark_users_per_second": snapshot.users / full.seconds["scores"],
        "engine_users_per_second": engine_rate,
        "refresh_users_scored": refresh.users_scored,
        "refresh_seconds": refresh_seconds,
        "refresh_stage_seconds": refresh.seconds,
    }


def add_untrained_bundle(feed: Feed) -> HstuPredictor:
    model, zone = feed.settings.model, feed.settings.timezone
    predictor = untrained_predictor(model.preset, model.precision, model.kernels)
    hstu = predictor.engine.model
    facts = Facts("hstu", asdict(hstu.config), zone.key, "untrained", "untrained", metrics={})
    facts = replace(facts, tokens=feed.settings.tokens, statistical=predictor.counting.statistical)
    add_bundle(feed, Bundle(facts, {name: weight.cpu().numpy() for name, weight in hstu.state_dict().items()}))
    return predictor


def _timed_round(feed: Feed, cutoff: Cutoff) -> tuple[Report, float]:
    started = time.perf_counter()
    return run_round(feed, cutoff, allow_drift=True), time.perf_counter() - started


def _write_fresh_clicks(folder: Path, users: int, cutoff: Cutoff) -> None:
    """Three clicks each, from one user in twenty, just after `cutoff`."""
    who = np.arange(0, users, round(1 / _CLICKING_SHARE)).repeat(3)
    times = pa.array(epoch_ms(cutoff.instant) + np.arange(len(who)) % 3 * 60_000, pa.timestamp("ms", "UTC"))
    clicks = pa.table(
        {"user_id": user_ids(0, users).take(who), "event_time": times, "modality": pa.repeat("video", len(who))}
    )
    (folder / f"dt={cutoff.day + DAY}").mkdir()
    pq.write_table(clicks, folder / f"dt={cutoff.day + DAY}/part-0.parquet")


@contextmanager
def _watching_memory() -> Iterator[list[int]]:
    """Yields samples of the resident memory of this process, the JVM, its Python workers and Redis."""
    samples, done, root = list[int](), threading.Event(), psutil.Process()

    def watch() -> None:
        while not done.wait(0.25):
            with suppress(psutil.Error):
                samples.append(sum(process.memory_info().rss for process in [root, *root.children(recursive=True)]))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()
