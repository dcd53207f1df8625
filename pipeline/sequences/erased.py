"""Keeps erased users' clicks out of everything that is made from a log, which still has them."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from pipeline.config.clicks import DECIMAL_ZEROS
from pipeline.spark import from_arrow, query
from pipeline.workdir.erasures import Erasures


def suffixes(integer_ids: bool) -> list[str]:
    """42.0 may have been erased before clicks.integer_ids made it 42."""
    return ["", *DECIMAL_ZEROS] if integer_ids else [""]


def without_erased(events: DataFrame, erasures: Erasures, start: int, *, integer_ids: bool) -> DataFrame:
    """`events` has user_id, and a time that is not before the epoch millisecond `start`."""
    spark = events.sparkSession
    for key, rows in erasures.after(start).by_key():
        erased, latest = from_arrow(spark, rows), pc.max(rows["erased_at"]).as_py()
        for suffix in suffixes(integer_ids):
            tables = {"events": events, "erased": erased}
            events = query("without_erased", tables, key=key, suffix=suffix, latest=latest)
    for key, rows in _clicks_ahead(erasures, start).items():
        ahead = from_arrow(spark, rows)
        for suffix in suffixes(integer_ids):
            events = query("without_clicks_ahead", {"events": events, "ahead": ahead}, key=key, suffix=suffix)
    return events


def _clicks_ahead(erasures: Erasures, start: int) -> dict[str, pa.Table]:
    by_key = defaultdict[str, list[tuple[str, int]]](list)
    for found in erasures.clicks_ahead.since(start):
        by_key[found.key] += found.clicks
    return {key: pa.table(list(zip(*clicks, strict=True)), ["user_hash", "time"]) for key, clicks in by_key.items()}
