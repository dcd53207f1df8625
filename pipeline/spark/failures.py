"""Says in one line why Spark failed."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline.errors import FeedquotaError, InputError


@contextmanager
def plain_errors(doing: str) -> Iterator[None]:
    """Turn a Spark failure into one message that names its root cause."""
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import AnalysisException, PySparkException

    # From Spark 4 on, these print a failed query's Java trace before the exception reaches us.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(name).disabled = True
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
