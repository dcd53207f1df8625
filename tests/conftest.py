import os
import shutil
from contextlib import ExitStack, closing
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import settings

from pipeline.config.spark import SparkSettings
from pipeline.spark import session
from tests.support.airflow import Airflow
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer
from tests.support.site import Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A developer's own deployment must never leak into a test.
for name in [name for name in os.environ if name.startswith(("FEEDQUOTA_", "AIRFLOW"))]:
    del os.environ[name]

# Threads that spin while they wait would starve Spark, which shares the cores.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"

# Tests run many tiny queries, for which compiling well costs more than it saves.
os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m"


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    conf = {
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.codegen.cache.maxEntries": 1000,
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{folder}/metastore;create=true",
        # A zone that no test's config has, so that nothing passes by using the machine's.
        "spark.driver.extraJavaOptions": f"-Duser.timezone=America/St_Johns -Dderby.system.home={folder}",
    }
    return session(SparkSettings(master="local[2]", conf=conf), ZoneInfo("UTC"), hive=True)


@pytest.fixture
def start_redis(tmp_path):
    servers = []

    def start(*config, **options):
        servers.append(RedisServer(tmp_path, *config, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def server(start_redis):
    return start_redis()


@pytest.fixture
def start_proxy():
    with ExitStack() as proxies:
        yield lambda port: proxies.enter_context(closing(Proxy(port)))


@pytest.fixture
def bare_site(tmp_path, server):
    """A deployment for tests that need no Spark."""
    return Site(tmp_path / "site", server.url)


@pytest.fixture
def site(bare_site, spark):
    return bare_site


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    airflow = Airflow(tmp_path_factory.mktemp("airflow"))
    airflow.run("airflow", "db", "migrate")
    return airflow.home


@pytest.fixture
def airflow(migrated_database, tmp_path):
    home = tmp_path / "airflow"
    shutil.copytree(migrated_database, home, ignore=shutil.ignore_patterns("airflow.cfg", "logs"))
    return Airflow(home)


@pytest.fixture(scope="session")
def real_logs():
    folder = Path(os.environ.get("REAL_LOGS", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("set REAL_LOGS to a folder that holds kuairand/ and complete_journey/")
    return folder
