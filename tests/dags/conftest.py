import pytest

from tests.support.airflow import Airflow
from tests.support.lent_spark import lend


@pytest.fixture(scope="session")
def airflow(tmp_path_factory, spark):
    airflow = Airflow(tmp_path_factory.mktemp("airflow"))
    airflow.environment |= lend(spark)
    return airflow


@pytest.fixture(scope="session")
def worker(airflow):
    with airflow.worker() as worker:
        yield worker
