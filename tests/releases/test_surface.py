"""No released name goes. surface.json lists them, and surface.py finds those of the code."""

import json

import pytest

from tests.releases import surface

LISTED = json.loads(surface.LISTED.read_text())


def missing_from(groups, wanted):
    return [
        f"{group}: {name}" for group, names in wanted.items() for name in names if name not in groups.get(group, ())
    ]


def assert_as_listed(found, *kinds, but=()):
    listed = {group: names for group, names in LISTED.items() if group.startswith(kinds) and not group.startswith(but)}
    assert listed
    assert missing_from(found, listed) == [], "released names are gone"
    assert missing_from(listed, found) == [], "list the new names with `python -m tests.releases.surface`"


def test_commands_flags_and_arguments():
    assert_as_listed(surface.commands(), "commands of", "flags of", "arguments of")


def test_settings():
    assert_as_listed(surface.settings(), "settings of")


def test_python_names_and_their_parameters():
    assert_as_listed(surface.python_names(), "python", but="python pipeline.scheduling")


def test_dags_with_their_params_tasks_and_imports(airflow, bare_site):
    assert_as_listed(surface.dags(airflow, bare_site), "dags", "params of", "tasks of", "python pipeline.scheduling")


def test_json_keys_and_metrics(site):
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
