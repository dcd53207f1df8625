"""One workdir owns a namespace."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.errors import Refused
from tests.support.faults import DAMAGES, damage, files_of
from tests.support.servers import free_port
from tests.support.site import Site, march
from tests.support.versions import make_version, midway, publish, publish_days

OWNER = "feedquota:{control}:owner"


@pytest.fixture
def site(bare_site):
    return bare_site


@pytest.fixture
def versions(site):
    return publish_days(site, (1, 2))


@pytest.fixture
def stranger(tmp_path, server):
    return Site(tmp_path / "stranger", server.url)


def contents(site):
    return {file: file.read_bytes() for file in files_of(site)}


def test_a_stranger_is_told_who_owns_the_namespace_and_changes_nothing(site, stranger, server, versions):
    foreign, keys = make_version(stranger, 3, slots=["a", "b", "c", "d"]), set(server.client.keys())
    commands = ["rollback", "resume", "publish", "verify", "apply", "erase u0000001", "experiment stop"]
    for command in [*commands, f"run --day {march(3)}", f"stage publish {foreign.ref} --allow-drift"]:
        refused = stranger.cli(*command.split())
        assert refused.code == 3, command
        assert all(part in refused.err for part in (str(site.folder / "var"), "feedquota claim")), command
    assert "belongs to" in stranger.cli("status").err
    assert set(server.client.keys()) == keys
    assert site.status("version", "held") == (versions[1], False)
    assert not (stranger.folder / "var/served").exists()


def test_a_claim_passes_the_namespace_on_and_the_former_owner_becomes_the_stranger(site, stranger, versions):
    claimed = stranger.cli("claim", "--json").json
    assert claimed["former_owner"] == str(site.folder / "var")
    assert claimed["version"] == versions[1]
    assert stranger.cli("claim", "--json").json["former_owner"] is None
    assert site.cli("rollback").code == 3
    publish_days(stranger, [3])
    assert stranger.cli("rollback", "--json").json["version"] == versions[1]


def test_a_claim_during_a_publish_keeps_it_from_swapping(site, stranger, server, versions):
    with midway(lambda: stranger.cli("claim")), pytest.raises(Refused, match="belongs to"):
        publish(site.feed, make_version(site, 3, (2, 4, 3, 1), users=5000), allow_drift=True)
    assert stranger.status("version") == (versions[1],)
    assert len(server.copies()) == 2


def test_a_namespace_without_a_token_is_adopted_only_by_the_workdir_that_has_its_version(
    site, stranger, server, versions
):
    server.client.delete(OWNER)
    (site.folder / "var/served/owner.json").unlink()
    assert stranger.cli("stage", "publish", make_version(stranger, 3).ref).code == 3
    publish_days(site, [3])
    assert server.client.exists(OWNER)


def test_a_namespace_without_a_token_is_not_adopted_by_a_workdir_that_owns_another(site, server, start_redis, versions):
    site.cli("rollback")
    site.configure(redis={"url": start_redis().url}).cli("publish")
    site.cli("resume")
    server.client.delete(OWNER)
    before = contents(site.configure(redis={"url": server.url}))
    assert site.cli("status").code == 0
    assert site.cli("rollback").code == 3
    assert contents(site) == before


def test_a_workdir_that_has_never_published_does_not_take_an_emptied_namespace(site, stranger, server, versions):
    server.client.flushall()
    assert [stranger.cli(*command.split()).code for command in ("rollback", "resume", "erase u1")] == [2, 0, 0]
    assert server.client.keys() == []
    assert site.cli("publish").code == 0


def test_a_stranger_leaves_the_owners_metrics_at_the_gateway_alone(stranger, versions):
    stranger.configure(metrics={"pushgateway": f"http://127.0.0.1:{free_port()}"})
    assert "could not push" not in stranger.cli("run", "--day", march(3)).err
    stranger.cli("claim")
    assert "could not push" in stranger.cli("resume").err


def test_one_workdir_serves_one_redis_at_a_time(site, server, start_redis, versions):
    staging, before = start_redis(), contents(site)
    site.configure(redis={"url": staging.url})
    assert [site.cli(*command).code for command in (["rollback"], ["resume"], ["erase", "u0000001"])] == [3, 3, 3]
    assert contents(site) == before
    assert staging.client.keys() == []

    assert site.cli("publish", "--json").json["version"] == versions[1]
    before = contents(site.configure(redis={"url": server.url}))
    refused = site.cli("rollback")
    assert refused.code == 3
    assert "another Redis" in refused.err
    assert contents(site) == before
    site.cli("claim")
    assert site.cli("rollback", "--json").json["version"] == versions[0]
    assert site.configure(redis={"url": staging.url}).cli("resume").code == 3


def test_an_emptied_redis_a_new_address_and_a_moved_workdir_need_no_claim(
    site, server, start_proxy, tmp_path, versions
):
    server.client.flushall()
    assert site.cli("rollback", "--json").json["version"] == versions[0]
    moved = Site(tmp_path / "moved", start_proxy(server.port).url)
    shutil.move(site.folder / "var", moved.folder)
    assert moved.cli("resume", "--json").json["held"] is False


@pytest.mark.parametrize("how", DAMAGES)
def test_a_workdir_that_has_lost_its_token_is_known_by_its_last_swap(site, versions, how):
    token = site.workdir.ledger.owner_token()
    damage(site.folder / "var/served/owner.json", how)
    assert site.cli("rollback", "--json").json["version"] == versions[0]
    assert site.workdir.ledger.owner_token() == token


def test_first_publishers_that_race_agree_on_the_token(site):
    version = make_version(site, 1)
    with ThreadPoolExecutor(4) as pool:
        assert "published" in set(pool.map(lambda _: publish(site.feed, version).outcome, range(4)))
    assert site.cli("verify").code == 0
