import subprocess
import sys
from importlib import metadata

import pytest

from pipeline.config import load_settings
from pipeline.quota.settings import DEFAULT_MODALITIES
from tests.support.versions import make_version, publish


@pytest.mark.parametrize(
    "command", [["get", "u0000001", "--explain"], ["status"], ["rollback"], ["publish"], ["verify"]]
)
def test_on_call_commands_start_neither_spark_nor_torch(bare_site, command):
    versions = [make_version(bare_site, day) for day in (1, 2)]
    for version in versions:
        publish(bare_site.feed, version)
    script = "import sys; sys.modules.update(torch=None, pyspark=None); from pipeline.cli.main import main; main()"
    output = subprocess.check_output([sys.executable, "-c", script, "--config", bare_site.config, *command], text=True)
    assert versions[command != ["rollback"]].name in output


def test_the_version_is_the_installed_one_and_needs_no_config(bare_site):
    bare_site.config.unlink()
    result = bare_site.cli("--version")
    assert result.code == 0
    assert result.out == f"feedquota {metadata.version('feedquota')}\n"


def test_init_writes_a_config_that_loads_and_never_overwrites(bare_site):
    assert bare_site.cli("init").code == 2
    bare_site.config.unlink()
    assert bare_site.cli("init").code == 0
    assert load_settings(bare_site.config).modalities == DEFAULT_MODALITIES


@pytest.mark.parametrize("day", ["2026-02-30", "04/03/2026", "2999-01-01"])
def test_a_bad_day_exits_2(bare_site, day):
    assert bare_site.cli("run", "--day", day).code == 2


def test_demo_shows_quotas_and_ignores_the_environments_redis(site, server, monkeypatch):
    monkeypatch.setenv("FEEDQUOTA_REDIS__URL", server.url)
    assert site.cli("demo", "--folder", site.folder).code == 2
    result = site.cli("demo", "--folder", site.folder / "demo", "--users", 100)
    assert result.code == 0, result.err
    assert result.out.count("u00000") == 6
    assert server.client.dbsize() == 0
