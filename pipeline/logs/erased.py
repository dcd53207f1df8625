"""Keeps erased users' clicks out of everything that is made from a log, which still has them."""

from pyspark.sql import DataFrame

from pipeline.config.clicks import DECIMAL_ZEROS
from pipeline.spark import from_arrow, query
from pipeline.workdir.erasures import Erasures


def without_erased(events: DataFrame, erasures: Erasures, start: int, *, integer_ids: bool) -> DataFrame:
    """`events` has user_id, and a time that is not before the epoch millisecond `start`."""
    erased = erasures.after(start)
    if not len(erased):
        return events
    entries = from_arrow(events.sparkSession, erased.entries)
    # 42.0 may have been erased before clicks.integer_ids made it 42.
    for suffix in ["", *DECIMAL_ZEROS] if integer_ids else [""]:
        tables = {"events": events, "erased": entries}
        events = query("without_erased", tables, key=erased.key, suffix=suffix, latest=erasures.latest)
    return events
