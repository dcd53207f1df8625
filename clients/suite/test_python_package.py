"""The Python client as a service installs it, with each redis-py that it supports and without hiredis."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from clients.suite.drivers import CLIENTS, PYTHON_DRIVER
from clients.suite.outcomes import assert_all_recover, assert_all_stop_waiting
from tests.support.deployments import make_certificate, start_cluster
from tests.support.servers import free_port
from tests.support.versions import make_version, publish

UV = Path(sys.executable).with_name("uv")


@pytest.fixture(scope="module", params=["5.0.1", "6.*", "7.*", "8.*"])
def python(request, tmp_path_factory):
    python = tmp_path_factory.mktemp("venv") / "bin/python"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, python.parents[1]], check=True)
    wanted = [CLIENTS / "python", f"redis=={request.param}"]
    subprocess.run([UV, "pip", "install", "--quiet", "--python", python, *wanted], check=True)
    return python


def commands(python):
    return {
        kind: [python, "-I", "-W", "error::DeprecationWarning", PYTHON_DRIVER, kind] for kind in ("blocking", "async")
    }


def test_it_brings_only_redis_py_and_the_readme_runs(python, bare_site, server):
    installed = subprocess.check_output([UV, "pip", "freeze", "--python", python], text=True)
    assert set(re.findall(r"^[\w-]+", installed, re.MULTILINE)) - {"async-timeout"} == {"feedquota-client", "redis"}

    publish(bare_site.feed, make_version(bare_site, 1))
    blocking, awaiting, _ = re.findall(r"```python\n(.*?)```", (CLIENTS / "python/README.md").read_text(), re.DOTALL)
    script = (blocking + awaiting).replace('"redis://127.0.0.1:6379/0"', f"{server.url!r}, deadline=10")
    assert subprocess.check_output([python, "-I", "-c", script], text=True).splitlines() == [
        "{'article': 1, 'video': 3, 'mini_video': 4, 'post': 2} model",
        "{'article': 1, 'video': 4, 'mini_video': 3, 'post': 2} model",
    ]


def test_it_recovers_over_tls(python, start_redis, serve, tmp_path):
    (config, certificate), port = make_certificate(tmp_path), free_port()
    server = start_redis(f"tls-port {port}", *config)
    fleet = serve(server.url, port, authority=certificate, commands=commands(python))
    server.freeze()
    assert_all_stop_waiting(fleet)
    server.thaw()
    assert_all_recover(fleet)


def test_it_reads_a_cluster(python, start_redis, serve):
    node, *_ = start_cluster(start_redis)
    assert_all_recover(serve(node.url, node.port, commands=commands(python)))
