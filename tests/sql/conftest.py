import pytest

from tests.support.queries import ZONE
from tests.support.shared_spark import without_shortcuts


@pytest.fixture
def spark(spark):
    """Spark is shared with tests that change its time zone, which decides a click's day."""
    before = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", ZONE.key)
    with without_shortcuts(spark):
        yield spark
    spark.conf.set("spark.sql.session.timeZone", before)
