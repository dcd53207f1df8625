"""Reads an artefact that may be a delta, in Spark. A user's row is the one in the latest layer that has any."""

from collections.abc import Callable, Sequence
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from pipeline.spark import few
from pipeline.workdir.artefacts import Artefacts
from pipeline.workdir.manifests import CHANGE, Artefact


def read_table(
    spark: SparkSession,
    artefacts: Artefacts,
    artefact: Artefact,
    narrow: Callable[[DataFrame], DataFrame] | None = None,
) -> DataFrame:
    """`narrow` drops rows. It sees each layer by itself, since Spark copies every array that goes through a union."""
    whole, *deltas = artefact.layers
    narrow = narrow or (lambda rows: rows)
    rows = narrow(_stored(spark, artefacts, whole))
    if not deltas:
        return rows
    layers = _numbered(spark, artefacts, deltas)
    latest = _latest_layers(layers, deltas)
    present = reduce(DataFrame.unionByName, (narrow(layer.where(f"{CHANGE} >= 0")) for layer in layers))
    replacing = present.join(latest, "user_id").where("layer = latest").select(*rows.columns)
    return rows.join(latest, "user_id", "anti").unionByName(replacing)


def read_changes(spark: SparkSession, artefacts: Artefacts, deltas: Sequence[Artefact]) -> DataFrame:
    """The one delta that they come to. A user who came and went again has no row in it."""
    layers = _numbered(spark, artefacts, deltas)
    if len(layers) == 1:
        return layers[0].drop("layer")
    stacked = reduce(DataFrame.unionByName, layers)
    latest = stacked.join(_latest_layers(layers, deltas), "user_id").where("layer = latest")
    changed = latest.where(f"{CHANGE} >= 0 OR net < 0").withColumn(CHANGE, F.col("net").cast("tinyint"))
    return changed.drop("layer", "latest", "net")


def _numbered(spark: SparkSession, artefacts: Artefacts, deltas: Sequence[Artefact]) -> list[DataFrame]:
    return [_stored(spark, artefacts, one).withColumn("layer", F.lit(number)) for number, one in enumerate(deltas)]


def _latest_layers(layers: list[DataFrame], deltas: Sequence[Artefact]) -> DataFrame:
    changes = reduce(DataFrame.union, (layer.select("user_id", "layer", CHANGE) for layer in layers))
    latest = changes.groupBy("user_id").agg(F.max("layer").alias("latest"), F.sum(CHANGE).alias("net"))
    return few(latest, sum(delta.stored_rows for delta in deltas))


def _stored(spark: SparkSession, artefacts: Artefacts, layer: Artefact) -> DataFrame:
    """With the schema, which Spark would start a job to find."""
    return spark.read.schema(from_arrow_schema(artefacts.data.dataset(layer).schema)).parquet(artefacts.data_uri(layer))
