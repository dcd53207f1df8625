"""No released name goes. surface.json lists them, and surface.py finds those of the code.

The DAGs' names are tested in tests/dags/, where Airflow runs.
"""

import json

import pytest

from tests.releases import surface
from tests.releases.surface import assert_as_listed, missing_from
from tests.support.training import train_briefly

LISTED = json.loads(surface.LISTED.read_text())


def test_commands_flags_and_arguments():
    assert_as_listed(surface.commands(), "commands of", "flags of", "arguments of")


def test_settings():
    assert_as_listed(surface.settings(), "settings of")


def test_python_names_and_their_parameters():
    assert_as_listed(surface.python_names(), "python", but="python pipeline.scheduling")


def test_json_keys_and_metrics(site, monkeypatch):
    train_briefly(monkeypatch)
    # One way only: a GPU, or other figures, can add keys.
    wanted = {group: names for group, names in LISTED.items() if group.startswith(("json of", "labels of"))}
    assert missing_from(surface.outputs(site), wanted) == []


def test_every_command_that_prints_json_has_its_keys_listed():
    flags = {group.removeprefix("flags of feedquota "): names for group, names in surface.commands().items()}
    assert {
        command for command, names in flags.items() if "--json" in names and f"json of {command} ." not in LISTED
    } == set()


def test_a_renamed_flag_is_noticed():
    found = surface.commands()
    found["flags of feedquota run"] = [flag.replace("--day", "--date") for flag in found["flags of feedquota run"]]
    with pytest.raises(AssertionError, match="released names are gone"):
        assert_as_listed(found, "commands of", "flags of", "arguments of")
