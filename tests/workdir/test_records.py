"""Stored records with more keys than we know, and ones that cannot be read."""

import json

import pytest

from pipeline.records import with_checksum
from tests.support.versions import make_version, publish

POINTER = "feedquota:{control}:pointer"


@pytest.fixture
def versions(bare_site):
    versions = [make_version(bare_site, day) for day in (1, 2)]
    publish(bare_site.feed, versions[0])
    return versions


def test_a_rollback_passes_over_unknown_settings_and_keeps_the_pointers_unknown_keys(bare_site, server, versions):
    server.client.set(POINTER, json.dumps(json.loads(server.client.get(POINTER)) | {"novelty": 1}))
    publish(bare_site.feed, versions[1])
    file = bare_site.folder / "var" / versions[0].ref / "manifest.json"
    manifest = json.loads(file.read_text())
    manifest["policies"]["default"]["quota"]["novelty"] = 1
    manifest["modalities"] = {"video": {"slot": "video", "novelty": 1}}
    manifest["split"] = {"name": "launch", "arms": {"control": {"novelty": 1}}}
    del manifest["checksum"]
    file.write_bytes(with_checksum(manifest | {"novelty": 1}))
    assert bare_site.cli("rollback", "--json").json["version"] == versions[0].name
    assert json.loads(server.client.get(POINTER))["novelty"] == 1
    server.client.flushall()
    assert bare_site.cli("rollback", "--json").json["version"] == versions[0].name


@pytest.mark.parametrize("content", ["", "[]", "7", '{"by": "me"}', '{"format": 1, "by": "secret"}'])
def test_a_record_that_cannot_be_read_is_named_and_not_shown(bare_site, versions, content):
    (bare_site.folder / "var/served/hold.json").write_text(content)
    result = bare_site.cli("status")
    assert result.code == 2
    assert "served/hold.json" in result.err
    assert "secret" not in result.err


def test_stop_clears_an_experiment_that_cannot_be_read(bare_site, versions):
    file = bare_site.folder / "var/served/experiment.json"
    file.write_text('{"format": 1, "name": "launch", "arms": {"control": {"novelty": 1}}}')
    assert "arms.control.novelty" in bare_site.cli("stage", "publish", versions[1].ref).err
    assert bare_site.cli("experiment", "stop").code == bare_site.cli("stage", "publish", versions[1].ref).code == 0


def test_get_needs_only_redis(bare_site, versions):
    bare_site.configure(workdir="nosuchscheme://elsewhere/feed")
    assert bare_site.cli("get", "u0000001", "--json").json["source"] == "model"
