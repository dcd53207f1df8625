"""Keeps erased users' clicks out of everything that is made from a log, which still has them."""

from pyspark.sql import DataFrame

from pipeline.spark import query
from pipeline.workdir.erasures import Erasures


def without_erased(events: DataFrame, erasures: Erasures, start: int) -> DataFrame:
    """`events` has user_id, and a time that is not before the epoch millisecond `start`."""
    erased = erasures.after(start)
    if not len(erased):
        return events
    tables = {"events": events, "erased": events.sparkSession.createDataFrame(erased.entries)}
    return query("without_erased", tables, key=erased.key, latest=erasures.latest)
