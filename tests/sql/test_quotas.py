"""The sample that targets are solved on, and the quotas' buckets."""

import zlib

import pytest
from pyspark.sql import functions as F

from tests.support.queries import SEQUENCES, Query
from tests.support.xxhash import xxhash64

QUOTAS = "user_id STRING, arm TINYINT, shares ARRAY<SMALLINT>, counts ARRAY<SMALLINT>"

activity_sample = Query(
    "activity_sample",
    {"scores": "user_id STRING, probabilities ARRAY<FLOAT>", "sequences": SEQUENCES},
    "user_id STRING, probabilities ARRAY<FLOAT>, users DOUBLE, activity DOUBLE",
    since=10,
    size=100,
)
bucketed_quotas = Query(
    "bucketed_quotas", {"quotas": QUOTAS}, f"{QUOTAS}, bucket INT, part INT", buckets=15_625, buckets_per_part=1000
)


@pytest.fixture
def several_tasks(spark):
    """Spark would put so few rows in one task, however they are distributed."""
    key = "spark.sql.adaptive.coalescePartitions.enabled"
    before = spark.conf.get(key)
    spark.conf.set(key, "false")
    yield
    spark.conf.set(key, before)


def history(user_id, times):
    return {"user_id": user_id, "time": times}


def quota(arm=0, shares=(5000, 5000), counts=(5, 5), user_id="a"):
    return user_id, arm, list(shares), list(counts)


def test_no_scores_give_an_empty_sample(spark):
    assert activity_sample(spark) == []


def test_activity_is_the_clicks_since_a_time_and_at_least_one(spark):
    scores = [("busy", [0.25]), ("idle", [0.5]), ("no history", [0.75])]
    sequences = [history("busy", [9, 10, 11, 12]), history("idle", [8, 9]), history("unscored", [11])]
    rows = activity_sample(spark, scores=scores, sequences=sequences)
    assert rows == [("busy", [0.25], 1, 3), ("idle", [0.5], 1, 1), ("no history", [0.75], 1, 1)]


def test_everybody_is_taken_when_there_are_just_as_many_users_as_the_size(spark):
    scores, sequences = [("busy", [1.0]), ("idle", [1.0])], [history("busy", [10] * 99)]
    rows = activity_sample(spark, scores=scores, sequences=sequences, size=2)
    assert rows == [("busy", [1.0], 1, 99), ("idle", [1.0], 1, 1)]


def test_past_the_size_users_are_drawn_by_activity_and_stand_for_those_left_out(spark):
    # 400 clicks and a size of 50 give each click a chance of 1 in 8.
    activity = {f"light{n}": 1 for n in range(160)} | {f"用户{n}": 4 for n in range(50)} | {"heavy": 40}
    chance_of = {1: 1 / 8, 4: 1 / 2, 40: 1}
    expected = [
        (user_id, [1.0], 1 / chance_of[clicks], clicks / chance_of[clicks])
        for user_id, clicks in sorted(activity.items())
        if xxhash64(user_id) % 10**9 / 10**9 < chance_of[clicks]
    ]
    scores = [(user_id, [1.0]) for user_id in activity]
    sequences = [history(user_id, [10] * clicks) for user_id, clicks in activity.items()]
    rows = activity_sample(spark, scores=scores, sequences=sequences, size=50)
    assert rows == expected
    assert sum(row.activity for row in rows) == pytest.approx(400, rel=0.25)


def test_no_quotas_give_no_buckets(spark):
    assert bucketed_quotas(spark) == []


def test_buckets_are_those_that_the_key_format_documents(spark):
    rows = bucketed_quotas(spark, quotas=[quota(user_id=user_id) for user_id in ("007", "7", "u42", "用户")])
    assert rows == [
        (*quota(user_id="007"), 14_808, 14),
        (*quota(user_id="7"), 15_096, 15),
        (*quota(user_id="u42"), 2502, 2),
        (*quota(user_id="用户"), 10_131, 10),
    ]


@pytest.mark.usefixtures("several_tasks")
def test_a_part_is_a_run_of_buckets_and_lies_in_one_task(spark):
    buckets = {user_id: zlib.crc32(user_id.encode()) % 10 for user_id in (f" Ü{n}" for n in range(100))}
    quotas = [quota(user_id=user_id) for user_id in buckets]
    frame = bucketed_quotas.frame(spark, quotas=quotas, buckets=10, buckets_per_part=3)
    rows = frame.withColumn("task", F.spark_partition_id()).collect()
    assert {row.user_id: row.bucket for row in rows} == buckets
    assert sorted({(row.bucket, row.part) for row in rows}) == list(enumerate([0, 0, 0, 1, 1, 1, 2, 2, 2, 3]))
    assert len({(row.part, row.task) for row in rows}) == 4
    assert len({row.task for row in rows}) > 1
