"""Iceberg tables as the log. Spark's own counts say which files a round has read."""

import json
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from pipeline.config.spark import SparkSettings
from pipeline.spark import session
from tests.support.site import march

JARS = Path(__file__).parents[2] / ".toolchains/jars/iceberg"
USERS = 10


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    conf = {
        "spark.jars": ",".join(map(str, JARS.glob("*.jar"))),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": str(tmp_path_factory.mktemp("lake")),
        "spark.sql.shuffle.partitions": 2,
    }
    return session(SparkSettings(master="local[2]", conf=conf), ZoneInfo("UTC"))


class Table:
    def __init__(self, spark, site, name, partitioning):
        self.spark, self.name = spark, f"lake.dw.{name}"
        spark.sql(
            f"CREATE TABLE {self.name} "
            "(user_id BIGINT, event_time TIMESTAMP, modality STRING, dt STRING, event STRING) "
            f"USING iceberg {partitioning} TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')"
        )
        site.configure(timezone="Asia/Shanghai", clicks={"path": None, "table": self.name, "where": "event = 'click'"})

    def add_days(self, first, last):
        """Each user has a click and a view a day."""
        self.spark.sql(
            f"""INSERT INTO {self.name}
            SELECT
              user.id, TIMESTAMP_SECONDS(UNIX_DATE(day) * 86400L + 7200), 'video', DATE_FORMAT(day, 'yyyyMMdd'), event
            FROM (SELECT EXPLODE(SEQUENCE(DATE'{march(first)}', DATE'{march(last)}')) AS day)
            CROSS JOIN RANGE({USERS}) AS user CROSS JOIN VALUES ('click'), ('view') AS events(event)"""
        )

    def files_of_each_scan(self, work):
        """How many data files each of the table's scans planned to read."""
        self.spark._jsc.sc().listenerBus().waitUntilEmpty()
        store = self.spark._jsparkSession.sharedState().statusStore()
        before = store.executionsCount()
        work()
        self.spark._jsc.sc().listenerBus().waitUntilEmpty()
        counts = []
        for query in each(store.executionsList(before, 1000)):
            values = {pair._1(): pair._2() for pair in each(store.executionMetrics(query.executionId()))}
            for node in each(store.planGraph(query.executionId()).allNodes()):
                if node.name() == f"BatchScan {self.name}":
                    [files] = (one for one in each(node.metrics()) if one.name() == "number of result data files")
                    counts.append(int(values[files.accumulatorId()]))
        return counts


def each(scala_collection):
    items = scala_collection.iterator()
    while items.hasNext():
        yield items.next()


def clicks_by_user(site, day, **options):
    return {user: len(row["time"]) for user, row in site.rows(site.snapshot(march(day), **options)).items()}


@pytest.mark.parametrize("partitioning", ["dt", "days(event_time)", "hours(event_time)"])
def test_the_second_round_on_90_days_reads_only_the_new_days_file(site, spark, partitioning):
    table = Table(spark, site, partitioning.partition("(")[0] + "_clicks", f"PARTITIONED BY ({partitioning})")
    table.add_days(-20, 90)
    assert max(table.files_of_each_scan(lambda: site.snapshot(march(90)))) == 91  # with the day before the window
    assert table.files_of_each_scan(lambda: site.snapshot(march(90))) == []
    table.add_days(91, 91)
    assert set(table.files_of_each_scan(lambda: site.snapshot(march(91)))) == {1}
    assert clicks_by_user(site, 91) == dict.fromkeys(map(str, range(USERS)), 90)


def test_a_delete_that_leaves_the_data_files_alone_is_noticed_and_compaction_changes_nothing(site, spark):
    table = Table(spark, site, "deleted", "PARTITIONED BY (dt)")
    table.add_days(1, 3)
    site.snapshot(march(3))
    spark.sql(f"DELETE FROM {table.name} WHERE user_id = 7 AND dt = '20260302'")
    assert spark.table(f"{table.name}.delete_files").count() == 1
    assert clicks_by_user(site, 3)["7"] == 2
    before = site.snapshot(march(3))
    spark.sql(f"CALL lake.system.rewrite_data_files(table => '{table.name}', options => map('rewrite-all', 'true'))")
    assert site.snapshot(march(3)) == before


def test_deletion_vectors_that_share_a_file_and_a_count_are_noticed(site, spark):
    table = Table(spark, site, "vectors", "PARTITIONED BY (dt)")
    spark.sql(f"ALTER TABLE {table.name} SET TBLPROPERTIES ('format-version' = '3')")
    table.add_days(1, 1)
    table.add_days(1, 1)  # so that each user has rows in two files
    spark.sql(f"DELETE FROM {table.name} WHERE user_id = 7")
    assert "8" in clicks_by_user(site, 1)
    spark.sql(f"DELETE FROM {table.name} WHERE user_id = 8")
    vectors = spark.table(f"{table.name}.delete_files").select("file_path", "record_count")
    assert vectors.count() == 2
    assert vectors.distinct().count() == 1
    assert "8" not in clicks_by_user(site, 1)


@pytest.mark.parametrize("name", ["short", "`with.a dot`"])
def test_a_table_may_be_named_without_its_catalog_and_namespace(site, spark, name):
    Table(spark, site, name, "PARTITIONED BY (dt)").add_days(1, 1)
    spark.sql("USE lake.dw")
    try:
        assert len(clicks_by_user(site.configure(clicks={"table": name}), 1)) == USERS
    finally:
        spark.sql("USE spark_catalog.default")


def test_a_row_without_a_day_is_read_and_costs_only_its_own_file(site, spark):
    table = Table(spark, site, "undated", "PARTITIONED BY (dt)")
    table.add_days(1, 3)
    site.snapshot(march(2))
    spark.sql(f"INSERT INTO {table.name} VALUES (99, TIMESTAMP'2026-03-03 02:00:00Z', 'video', NULL, 'click')")
    assert max(table.files_of_each_scan(lambda: site.snapshot(march(3)))) == 2
    assert clicks_by_user(site, 3)["99"] == 1


def test_files_from_before_the_table_was_partitioned_still_count(site, spark):
    table = Table(spark, site, "evolved", "")
    table.add_days(1, 2)
    assert clicks_by_user(site, 2)["7"] == 2
    spark.sql(f"ALTER TABLE {table.name} ADD PARTITION FIELD dt")
    table.add_days(3, 3)
    assert clicks_by_user(site, 3)["7"] == 3
    spark.sql(f"DELETE FROM {table.name} WHERE user_id = 7 AND dt = '20260301'")
    assert clicks_by_user(site, 3)["7"] == 2


def test_the_tables_folder_is_refused_and_its_name_is_understood(site, spark):
    table = Table(spark, site, "named", "PARTITIONED BY (days(event_time))")
    table.add_days(1, 1)
    found = {row["check"]: row["detail"] for row in json.loads(site.cli("doctor", "--day", march(1), "--json").out)}
    assert found["log_ids"] == "integers, stored as bigint"
    folder = spark.conf.get("spark.sql.catalog.lake.warehouse") + "/dw/named"
    result = site.configure(clicks={"table": None, "path": folder}).cli("stage", "sequences", "--day", march(1))
    assert result.code == 2
    assert "Iceberg format" in result.err
