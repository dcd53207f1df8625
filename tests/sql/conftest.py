import pytest

from tests.support.queries import ZONE


@pytest.fixture
def spark(spark):
    """Spark is shared with tests that change its time zone, which decides a click's day."""
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", ZONE.key)
    yield spark
    spark.conf.set("spark.sql.session.timeZone", before)
