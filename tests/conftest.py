import gc
import os
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
import torch
import typer
from hypothesis import settings

from tests.support.finished import Finished, two_days_served
from tests.support.proxy import Proxy
from tests.support.servers import RedisServer
from tests.support.shared_spark import JAVA_OPTIONS, start_or_join_spark
from tests.support.site import Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A developer's own deployment must never leak into a test.
for name in [name for name in os.environ if name.startswith(("FEEDQUOTA_", "AIRFLOW"))]:
    del os.environ[name]

# Threads that spin while they wait would starve Spark, which shares the cores.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

os.environ["JAVA_TOOL_OPTIONS"] = " ".join(JAVA_OPTIONS)

# Or every process that a test starts would compile the pipeline again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_configure(config):
    config.addinivalue_line("markers", "heavy: left out of `make test-quick`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test-quick` leaves out what is heavy. That is every test which starts a server, and those marked so."""
    for item in items:
        if any(name in ("spark", "start_redis") or "airflow" in name for name in item.fixturenames):
            item.add_marker("heavy")


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all that was imported


@pytest.fixture(scope="session", autouse=True)
def commands_built_once():
    """typer would inspect every command's signature again for each command that a test runs."""
    with mock.patch.object(typer.main, "get_command", cache(typer.main.get_command)):
        yield


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    of_the_run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    return start_or_join_spark(of_the_run / "spark")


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


@pytest.fixture
def no_grace(monkeypatch):
    """A replaced copy goes at once, and not after the seconds for which a reader may keep its pointer.

    Otherwise an erasure just after a swap waits for them to pass.
    """
    monkeypatch.setattr("pipeline.publishing.copies.POINTER_CACHE_SECONDS", 0)


@pytest.fixture(scope="session")
def finished_once(tmp_path_factory, spark):
    return cache(lambda prepare: Finished(tmp_path_factory.mktemp("finished"), prepare))


@pytest.fixture
def finished(finished_once, server):
    """`finished(prepare)` is a site as `prepare(site)` left it, on the test's own Redis. A worker runs each once."""
    return lambda prepare=two_days_served: finished_once(prepare).restore(server)


@pytest.fixture(scope="session")
def real_logs():
    folder = Path(os.environ.get("REAL_LOGS", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("set REAL_LOGS to a folder that holds kuairand/, complete_journey/ and badges/")
    return folder
