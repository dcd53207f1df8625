import os
import secrets
import signal
import threading
from contextlib import closing

import pytest

from tests.cluster.daemons import installed
from tests.cluster.hadoop import Hadoop
from tests.cluster.remote import Timeout
from tests.cluster.s3_server import BUCKET, S3Server
from tests.support.airflow import Airflow

# A developer's own cloud and cluster must never leak into a test.
for name in [name for name in os.environ if name.startswith(("AWS_", "HADOOP_", "YARN_"))]:
    del os.environ[name]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def s3_jars():
    """For every Spark that starts from now on, so a module has to ask for it first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_DIST_CLASSPATH", f"{installed('jars/s3')}/*")
        yield


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with closing(S3Server(tmp_path_factory.mktemp("s3"))) as server:
        yield server.serve()


@pytest.fixture(scope="session")
def hadoop(tmp_path_factory):
    with closing(Hadoop(tmp_path_factory.mktemp("hadoop"))) as cluster:
        yield cluster.serve_hdfs()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An empty place. The shared Spark has started by now, so its workers lack these variables, as a cluster's do."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{secrets.token_hex(4)}"


@pytest.fixture
def hdfs(hadoop):
    """An empty place."""
    return f"{hadoop.url}/{secrets.token_hex(4)}"


@pytest.fixture(params=["s3", "hdfs"])
def remote(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def airflow(tmp_path):
    return Airflow(tmp_path / "airflow")


@pytest.fixture
def time_out_main_thread():
    """A function for any thread, which raises Timeout through a signal as Airflow does."""

    def time_out(*_):
        raise Timeout

    earlier = signal.signal(signal.SIGUSR1, time_out)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, earlier)
