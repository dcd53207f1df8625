"""Scores a snapshot inside Spark, reusing the score of every sequence that has not changed."""

from functools import partial

from pyspark.sql import Observation, SparkSession
from pyspark.sql import functions as F

from pipeline.config.model import ModelSettings
from pipeline.digest import digest
from pipeline.models.bundle import Bundle
from pipeline.scoring.workers import Scorer
from pipeline.spark import query, write_parquet
from pipeline.workdir import Workdir
from pipeline.workdir.artefacts import Attempt
from pipeline.workdir.manifests import Scores, Sequences

SCHEMA = "user_id STRING, sequence_hash BIGINT, probabilities ARRAY<FLOAT>"


def scoring_key(bundle: Bundle, settings: ModelSettings) -> str:
    """Equal keys give equal scores for equal sequences."""
    return digest(bundle.id, settings.head, settings.precision)


def score_snapshot(
    spark: SparkSession,
    workdir: Workdir,
    snapshot: Sequences,
    bundle: Bundle,
    settings: ModelSettings,
    attempt: Attempt,
    *,
    from_scratch: bool = False,
) -> Scores:
    key = scoring_key(bundle, settings)
    base = None if from_scratch else _nearest_scores(workdir, key, attempt.name)
    earlier = (
        spark.read.parquet(workdir.artefacts.data_uri(base)) if base else spark.createDataFrame([], SCHEMA).limit(0)
    )
    tables = {"sequences": spark.read.parquet(workdir.artefacts.data_uri(snapshot)), "earlier": earlier}
    users, scored = query("changed_sequences", tables), Observation()
    scorer = Scorer(workdir.uri, bundle.id, settings, int(spark.conf.get("spark.task.cpus", "1") or 1))
    scores = (
        users.where("probabilities IS NULL")
        .drop("probabilities")
        # Spark sizes tasks by bytes, which would leave a costly model on few cores.
        .repartition(_task_count(spark, snapshot.users), "user_id")
        .mapInArrow(partial(scorer.score, tokens=snapshot.tokens), SCHEMA)
        .observe(scored, F.count("*").alias("users"))
    )
    if base:
        scores = scores.unionByName(users.where("probabilities IS NOT NULL").select(*scores.columns))
    write_parquet(scores, workdir.artefacts.data_uri(attempt))
    return Scores(
        **attempt.finish(),
        bundle=bundle.id,
        scoring=key,
        tokens=bundle.tokens,
        users=workdir.artefacts.count_rows(attempt),
        scored=scored.get.get("users", 0),
    )


def _nearest_scores(workdir: Workdir, key: str, name: str) -> Scores | None:
    """Any scores with the same key are safe to reuse. Those of this cutoff or just before it match the most users."""

    def fits(scores: Scores) -> bool:
        return scores.scoring == key

    return workdir.artefacts.latest(Scores, fits, before=name.partition("-")[0] + "~") or workdir.artefacts.latest(
        Scores, fits
    )


def _task_count(spark: SparkSession, users: int) -> int:
    """Whole waves of tasks, each of at most 100,000 users so that a retry is cheap."""
    cores = spark.sparkContext.defaultParallelism
    return cores * -(-max(users, 1) // (100_000 * cores))
