"""The Spark session and the queries in sql/. Importing this module does not import pyspark."""

from __future__ import annotations

import logging
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from pipeline import shipped
from pipeline.config.spark import SparkSettings
from pipeline.errors import FeedquotaError, InputError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# What the queries rely on. These can change at run time, so they also apply to a session that we did not start.
_SQL_CONF = {
    "spark.sql.legacy.parquet.nanosAsLong": "true",  # pandas writes nanoseconds
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",  # a time in another format is a bad row, not a crash
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
}


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=f"{home}/bin" if home else None)
    if java is None:
        raise FeedquotaError(
            "Spark needs Java 17 or later, and there is none in JAVA_HOME or on the PATH. "
            "On Debian: apt-get install default-jre-headless."
        )
    return java


def session(settings: SparkSettings, zone: ZoneInfo, *, hive: bool = False) -> SparkSession:
    """The running session, the one that spark-submit prepared, or else a new one on `settings.master`."""
    from pyspark.logger import PySparkLogger
    from pyspark.sql import SparkSession

    spark = SparkSession.getActiveSession()
    if spark is None:
        submitted = "PYSPARK_GATEWAY_PORT" in os.environ
        conf = settings.conf if submitted else _own_conf(settings) | settings.conf
        builder = SparkSession.builder.appName("feedquota").config(map=dict(conf))
        spark = (builder.enableHiveSupport() if hive else builder).getOrCreate()
        if not submitted:
            spark.sparkContext.setLogLevel(settings.log_level)
    for key, value in (_SQL_CONF | {"spark.sql.session.timeZone": zone.key}).items():
        spark.conf.set(key, value)
    # These print a failed query's Java trace before the exception reaches us.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(name).setLevel(logging.CRITICAL)
    return spark


def _own_conf(settings: SparkSettings) -> dict[str, str]:
    find_java()
    conf = {
        "spark.master": settings.master,
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.defaultJavaOptions": f'-Dlog4j2.configurationFile="{shipped.SPARK_LOGGING.as_uri()}"',
    }
    if settings.master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        conf |= {
            "spark.ui.enabled": "false",
            "spark.driver.memory": "2g",
            "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
        }
    return conf


def query(name: str, tables: dict[str, DataFrame], **parameters: Any) -> DataFrame:
    """Run sql/NAME.sql, with `tables` as its {placeholders} and `parameters` bound to its :names."""
    spark = next(iter(tables.values())).sparkSession
    return spark.sql((shipped.SQL / f"{name}.sql").read_text(encoding="utf-8"), args=parameters, **tables)


def write_parquet(table: DataFrame, uri: str, *partition_by: str) -> None:
    # Trying a dictionary on ids, times and hashes nearly doubles the time that a snapshot takes.
    options = {"parquet.enable.dictionary": "false", "parquet.enable.dictionary#token.list.element": "true"}
    table.write.options(**options).partitionBy(*partition_by).parquet(uri)


@contextmanager
def plain_errors(doing: str) -> Iterator[None]:
    """Turn a Spark failure into one message that names its root cause."""
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import AnalysisException, PySparkException

    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        text = str(error)
        causes = re.findall(r"^(?:Caused by: |: |\s*(?=[\w.]+Error: ))(.+)", text, flags=re.MULTILINE)
        cause = (causes[-1] if causes else text.strip().splitlines()[0]).partition(" SQLSTATE")[0]
        cause = re.sub(r"^(\w+\.)+\w+: ", "", cause).rstrip(".;")
        if file := re.search(r"FAILED_READ_FILE[^\n]*?(\w+:/\S+?)\.?\s", text):
            raise InputError(f"Cannot read {file[1]}: {cause}. Repair or remove the file, then rerun.") from error
        if isinstance(error, AnalysisException):
            raise InputError(f"Spark cannot {doing}: {cause}. Correct the config, then rerun.") from error
        raise FeedquotaError(f'Spark failed to {doing}: {cause}. For its log, set spark.log_level = "WARN".') from error
