"""Reads Avro container files."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline.errors import InputError
from pipeline.logs.lines import FILE, Batch

# Spark 4 has this reader among its own jars, but knows it as "avro" only once the package spark-avro is added.
_READER = "org.apache.spark.sql.avro.AvroFileFormat"
_SCHEMA = re.compile(rb"avro\.schema[\x80-\xff]*[\x00-\x7f](.*)", re.DOTALL)  # its key, its length, and the rest


@dataclass(frozen=True)
class AvroLayout:
    schema: str  # Spark reads all the files with that of one, and would lose the fields that only others have

    @classmethod
    def of(cls, head: bytes) -> "AvroLayout":
        text = found[1].decode(errors="replace") if (found := _SCHEMA.search(head)) else ""
        with suppress(ValueError):  # of a schema that is longer than the head, the start has to do
            text = text[: json.JSONDecoder().raw_decode(text)[1]]
        return cls(text)

    def read(self, batch: Batch) -> DataFrame:
        try:
            table = batch.reader().format(_READER).load(batch.globs)
        except Exception as error:  # whose class differs between Spark's versions
            if "DATA_SOURCE_NOT_FOUND" not in str(error):
                raise
            raise InputError(
                f"Spark {batch.spark.version} needs a jar to read Avro. Under [spark.conf], set "
                f'"spark.jars.packages" = "{avro_package(batch.spark.version)}".'
            ) from None
        return table.withColumn(FILE, F.col("_metadata.file_path"))


def avro_package(spark_version: str) -> str:
    return f"org.apache.spark:spark-avro_2.12:{spark_version}"
