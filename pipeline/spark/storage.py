"""Points Spark at the S3 that pyarrow uses, and says in one line why Spark cannot get there."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from pipeline.errors import FeedquotaError, InputError, Unreachable
from pipeline.files import s3

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_FROM_S3 = re.compile(
    r"Unable to execute HTTP request: (.+)"
    r"|(?:AccessDeniedException|NoAuthWithAWSException|\bAWS\w+Exception|S3Exception|SdkClientException).*"
)
_FROM_OTHER_STORAGE = re.compile(
    r"(?:BlockMissing|AccessControl|SafeMode|ipc\.Standby|ConnectTimeout)Exception\)?: (.+)"
)


def follow_aws_variables(spark: SparkSession) -> None:
    """Set up S3 in Hadoop's settings. A command line, the UI and the event log would show Spark's own."""
    access = s3.Access.from_environment()
    wanted = {"access.key": access.key, "secret.key": access.secret, "session.token": access.token}
    if access.endpoint:
        wanted |= {"endpoint": access.endpoint, "endpoint.region": access.region, "path.style.access": "true"}
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    hadoop.setIfUnset("fs.s3.impl", "org.apache.hadoop.fs.s3a.S3AFileSystem")  # a platform may have its own
    for name, value in wanted.items():
        if value and not spark.sparkContext.getConf().contains(f"spark.hadoop.fs.s3a.{name}"):
            hadoop.set(f"fs.s3a.{name}", value)


def storage_fault(trace: str) -> FeedquotaError | None:
    """Explain a failure in Spark, if the storage is at fault and not a file."""
    if re.search(r"S3AFileSystem not found|NoClassDefFoundError: (software/amazon|com/amazonaws)", trace):
        return InputError(
            "Spark lacks the jars for S3. Under [spark.conf], or with --packages in airflow.launcher, set "
            f'"spark.jars.packages" = "org.apache.hadoop:hadoop-aws:{_hadoop_version()}".'
        )
    for line in trace.splitlines():
        if bucket := re.search(r"\bs3a?://([\w.-]+)", line):
            if re.search("UnknownStoreException|NoSuchBucket", line):
                return s3.no_bucket(bucket[1])
            if said := _FROM_S3.search(line):
                return s3.fault(said[1] or said[0], bucket[1])
    if said := _FROM_OTHER_STORAGE.search(trace):
        return Unreachable(f"Spark cannot get at a file: {said[1].rstrip('.')}. Check its storage, then rerun.")
    return None


def _hadoop_version() -> str:
    from pyspark import SparkContext

    jvm = SparkContext._jvm
    return jvm.org.apache.hadoop.util.VersionInfo.getVersion() if jvm else "VERSION"
