"""Scores a snapshot inside Spark, reusing the score of every sequence that has not changed."""

from dataclasses import replace
from functools import lru_cache, partial

from pyspark.sql import Observation, SparkSession
from pyspark.sql import functions as F

from pipeline.config.model import ModelSettings
from pipeline.feed import Feed
from pipeline.models.bundle import Bundle
from pipeline.scoring.workers import Scorer
from pipeline.spark import query, write_parquet
from pipeline.workdir import Workdir
from pipeline.workdir.artefacts import Artefacts, Attempt
from pipeline.workdir.manifests import Scores, Sequences

SCHEMA = "user_id STRING, sequence_hash BIGINT, probabilities ARRAY<FLOAT>"


def scorer_for(feed: Feed, bundle: Bundle, model: ModelSettings) -> Scorer:
    """With "auto" settled by a worker, since the driver's hardware may not be the one that scores."""
    head = bundle.facts.serving(model.head)
    scorer = Scorer(feed.workdir.uri, feed.workdir.bundles, bundle.id, head, model.precision, model.kernels)
    if head in ("statistical", "counts"):
        # They have no engine, so no setting of the engine may rename their scores.
        return replace(scorer, precision="fp32", kernels="portable")
    if "auto" not in (model.precision, model.kernels):
        return scorer
    with feed.spark("score the sequences") as spark:
        return _settled(spark, scorer)


@lru_cache
def _settled(spark: SparkSession, scorer: Scorer) -> Scorer:
    [chosen] = spark.range(1, numPartitions=1).mapInArrow(scorer.choices, "precision STRING, kernels STRING").collect()
    return replace(scorer, precision=chosen.precision, kernels=chosen.kernels)


def score_snapshot(
    spark: SparkSession,
    workdir: Workdir,
    snapshot: Sequences,
    scorer: Scorer,
    attempt: Attempt,
    *,
    from_scratch: bool = False,
) -> Scores:
    artefacts = workdir.artefacts
    base = None if from_scratch else _nearest_scores(artefacts, scorer.key, attempt.name)
    earlier = spark.read.parquet(artefacts.data_uri(base)) if base else spark.createDataFrame([], SCHEMA).limit(0)
    tables = {"sequences": spark.read.parquet(artefacts.data_uri(snapshot)), "earlier": earlier}
    users, scored = query("changed_sequences", tables), Observation()
    threads = max(int(float(spark.conf.get("spark.task.cpus", "1") or 1)), 1)  # it may be a fraction
    scores = (
        users.where("probabilities IS NULL")
        .drop("probabilities")
        # Spark sizes tasks by bytes, which would leave a costly model on few cores.
        .repartition(_task_count(spark, snapshot.users), "user_id")
        .mapInArrow(partial(scorer.score, tokens=snapshot.tokens, threads=threads), SCHEMA)
        .observe(scored, F.count("*").alias("users"))
    )
    if base:
        scores = scores.unionByName(users.where("probabilities IS NOT NULL").select(*scores.columns))
    write_parquet(scores, artefacts.data_uri(attempt))
    return Scores(
        **attempt.finish(),
        bundle=scorer.bundle_id,
        scoring=scorer.key,
        tokens=workdir.bundles.facts(scorer.bundle_id).tokens,
        users=artefacts.count_rows(attempt),
        scored=scored.get.get("users", 0),
    )


def _nearest_scores(artefacts: Artefacts, key: str, name: str) -> Scores | None:
    """Any scores with the same key are safe to reuse. Those of this cutoff or just before it match the most users."""

    def fits(scores: Scores) -> bool:
        return scores.scoring == key

    up_to_this_cutoff = name.partition("-")[0] + "~"
    return artefacts.latest_reusable(Scores, fits, up_to_this_cutoff) or artefacts.latest_reusable(Scores, fits)


def _task_count(spark: SparkSession, users: int) -> int:
    """Whole waves of tasks, each of at most 100,000 users so that a retry is cheap."""
    cores = spark.sparkContext.defaultParallelism
    return cores * -(-max(users, 1) // (100_000 * cores))
