import json
import re
import subprocess
import sys
from importlib import metadata

import pytest

from pipeline.config import load_settings
from pipeline.quota.settings import DEFAULT_MODALITIES
from tests.support.training import train_briefly
from tests.support.versions import publish_days

WITHOUT_SPARK_OR_TORCH = """
import contextlib, io, json, sys
sys.modules.update(torch=None, pyspark=None)
from pipeline.cli.main import main
answers = {}
for command in sys.argv[2:]:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            main(["--config", sys.argv[1], *command.split()])
        except SystemExit as stop:
            assert stop.code == 0, command
    answers[command] = output.getvalue()
print(json.dumps(answers))
"""


def test_on_call_commands_start_neither_spark_nor_torch(bare_site):
    previous, live = publish_days(bare_site, (1, 2))
    expected = {"get u0000001 --explain": live, "status": live, "publish": live, "verify": live, "rollback": previous}
    command = [sys.executable, "-c", WITHOUT_SPARK_OR_TORCH, bare_site.config, *expected]
    answers = json.loads(subprocess.check_output(command))
    for words, version in expected.items():
        assert version in answers[words]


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
    train_briefly(monkeypatch)
    monkeypatch.setenv("FEEDQUOTA_REDIS__URL", server.url)
    assert site.cli("demo", "--folder", site.folder).code == 2
    result = site.cli("demo", "--folder", site.folder / "demo", "--users", 100)
    assert result.code == 0, result.err
    users, pages = result.out.split("the page of u00000")
    assert users.count("u00000") == 6
    percents = {row.split("  ")[0]: re.findall(r"(\d+)%", row) for row in pages.strip().splitlines()[2:]}
    assert list(percents) == ["clicks", "minutes", "clicks, on home", "clicks, on watch"]
    assert int(percents["minutes"][1]) > int(percents["clicks"][1])  # videos last longest
    assert server.client.dbsize() == 0
