"""Reads an artefact that may be a delta, in Spark. A user's row is the one in the latest layer that has any."""

from collections.abc import Callable, Sequence
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from pipeline.artefacts.manifests import CHANGE, Artefact
from pipeline.artefacts.store import Artefacts
from pipeline.spark import broadcast_if_small


def read_table(
    spark: SparkSession,
    artefacts: Artefacts,
    artefact: Artefact,
    narrow: Callable[[DataFrame], DataFrame] | None = None,
) -> DataFrame:
    """Read a loaded artefact. `narrow` drops rows, and does so before the union, which spares Spark copying them."""
    whole, *deltas = artefact.layers
    narrow = narrow or (lambda rows: rows)
    rows = narrow(_stored(spark, artefacts, whole))
    if not deltas:
        return rows
    stacked = _stacked(spark, artefacts, deltas)
    layers = rows.withColumn("layer", F.lit(0)).unionByName(narrow(stacked.where(f"{CHANGE} >= 0").drop(CHANGE)))
    standing = layers.join(_latest_layers(stacked, deltas), "user_id", "left").where("layer = COALESCE(latest, 0)")
    return standing.select(*rows.columns)


def read_changes(spark: SparkSession, artefacts: Artefacts, deltas: Sequence[Artefact]) -> DataFrame:
    """Read deltas as the one delta that they come to. A user who came and went again has no row in it."""
    stacked = _stacked(spark, artefacts, deltas)
    if len(deltas) == 1:
        return stacked.drop("layer")
    latest = stacked.join(_latest_layers(stacked, deltas), "user_id").where("layer = latest")
    changed = latest.where(f"{CHANGE} >= 0 OR net < 0").withColumn(CHANGE, F.col("net").cast("tinyint"))
    return changed.drop("layer", "latest", "net")


def _stacked(spark: SparkSession, artefacts: Artefacts, deltas: Sequence[Artefact]) -> DataFrame:
    tables = (_stored(spark, artefacts, one).withColumn("layer", F.lit(layer)) for layer, one in enumerate(deltas, 1))
    return reduce(DataFrame.unionByName, tables)


def _latest_layers(stacked: DataFrame, deltas: Sequence[Artefact]) -> DataFrame:
    latest = stacked.groupBy("user_id").agg(F.max("layer").alias("latest"), F.sum(CHANGE).alias("net"))
    return broadcast_if_small(latest, sum(delta.stored_rows for delta in deltas))


def _stored(spark: SparkSession, artefacts: Artefacts, layer: Artefact) -> DataFrame:
    schema = from_arrow_schema(artefacts.data.dataset(layer).schema)  # which Spark would start a job to find
    return spark.read.schema(schema).parquet(artefacts.data.uri(layer))
