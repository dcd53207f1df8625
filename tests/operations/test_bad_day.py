"""Rollback, the hold and the metrics, with the workdir or Redis in trouble."""

import socket
import threading
from unittest import mock

import pytest

from pipeline.workdir.folder import Folder
from tests.support.faults import Backup, files_of, full_disk, with_least_rights
from tests.support.versions import make_version, publish, publish_days, served

CONTROL = "feedquota:{control}:"


@pytest.fixture
def site(bare_site, server):
    return bare_site.configure(redis={"url": with_least_rights(server)})


@pytest.fixture
def versions(site):
    return publish_days(site, (1, 2, 3))


def articles(server):
    [count] = {counts["article"] for counts, _ in served(server.url, 1000).values()}
    return count


def test_rollback_works_with_the_disk_full_and_the_next_command_catches_the_workdir_up(site, server, versions):
    with full_disk():
        for _ in range(2):
            result = site.cli("rollback", "--json")
            assert result.json["version"] == versions[1]
            assert result.json["held"] is True
            assert articles(server) == 2
        assert site.cli("stage", "publish", versions[2]).code == 3
        assert site.cli("resume").code != 0
    assert site.workdir.ledger.hold() is None
    assert not list((site.folder / "var").rglob(".*"))

    site.cli("status")
    assert site.metrics()["feedquota_hold_since_timestamp_seconds"] > 0
    server.client.flushall()
    site.cli("publish")
    assert site.status("version", "held") == (versions[1], True)


def test_rollback_says_what_it_could_not_record(site, versions):
    with full_disk():
        said = site.cli("rollback").err
    assert all(part in said for part in ("the hold is in Redis", "served/hold.json", "served/swaps/", "No space"))


def test_rollback_works_with_every_file_torn_and_redis_over_maxmemory(site, server, versions):
    for file in files_of(site):
        file.write_bytes(b"")
    (site.folder / "var/served/hold.json").write_bytes(b"{")
    server.client.config_set("maxmemory", 1)
    result = site.cli("rollback", "--json")
    assert result.json["version"] == versions[1]
    assert result.json["held"] is True
    assert articles(server) == 2
    assert site.cli("versions").code == site.cli("resume").code == 0


def test_rollback_works_with_a_workdir_that_cannot_even_be_read(site, server, versions, monkeypatch):
    for method in ("entries", "has", "read", "write", "delete"):
        monkeypatch.setattr(Folder, method, mock.Mock(side_effect=OSError(5, "Input/output error")))
    assert site.cli("rollback", "--json").json["version"] == versions[1]
    assert site.cli("rollback", "--to", versions[2]).code == 0
    assert articles(server) == 3


def test_buckets_that_somebody_overwrote_with_text_are_damage_like_any_other(site, server, versions, no_grace):
    for pointer in list(site.workdir.ledger.swaps())[:2]:
        server.client.mset({f"feedquota:{pointer.copy_name}:{bucket}": "text" for bucket in range(pointer.buckets)})
    verified = site.cli("verify")
    assert verified.code == 3
    assert all(part in verified.err for part in ("differ from the record", "previous version is not whole"))
    assert site.cli("erase", "somebody").code == 0
    assert site.cli("publish").code == 0
    assert articles(server) == 3
    assert site.cli("rollback").code == 0
    assert articles(server) == 2


def test_with_no_whole_copy_and_no_room_a_rollback_deletes_nothing_and_sets_no_hold(site, server, versions):
    previous = list(site.workdir.ledger.swaps())[1].copy_name
    server.client.hdel(f"feedquota:{previous}:3", server.client.hkeys(f"feedquota:{previous}:3")[-1])
    server.client.config_set("maxmemory", 1)
    assert "a rollback needs the workdir" in site.cli("verify").err
    keys = {key for key in server.client.scan_iter() if server.client.pttl(key) == -1}
    assert site.cli("rollback").code == 3
    assert keys <= set(server.client.keys())
    assert site.status("version", "held") == (versions[2], False)
    server.client.config_set("maxmemory", 0)
    site.cli("rollback")
    assert len(served(server.url, 1000)) == 1000
    assert articles(server) == 2


@pytest.mark.parametrize("junk", ["junk", "[]", '{"format": 1}'])
@pytest.mark.parametrize(("command", "day"), [("publish", 3), ("rollback", 2)])
def test_a_damaged_pointer_is_named_and_replaced(site, server, versions, junk, command, day):
    server.client.set(f"{CONTROL}pointer", junk)
    for looking in (["status"], ["versions"], ["get", "u"]):
        result = site.cli(*looking)
        assert result.code == 2
        assert f"{CONTROL}pointer" in result.err
    assert site.cli(command).code == 0
    assert articles(server) == day
    assert site.cli("verify").code == 0


@pytest.mark.parametrize("key", ["previous", "erased", "hold", "owner"])
def test_another_damaged_key_is_passed_over_or_has_a_way_out_that_works(site, server, versions, key):
    server.client.set(CONTROL + key, "junk")
    version = make_version(site, 4, (3, 4, 2, 1))
    if way_out := {"hold": "resume", "owner": "claim"}.get(key):
        refused = site.cli("stage", "publish", version.ref).err
        assert CONTROL + key in refused
        assert f"feedquota {way_out}" in refused
        site.cli(way_out)
    assert publish(site.feed, version).outcome == "published"


def test_a_redis_from_an_old_backup_does_not_revive_a_hold(site, server, versions):
    site.cli("rollback")
    backup = Backup(site, server)
    site.cli("rollback", "--to", versions[0])
    site.cli("resume")
    backup.restore_redis()
    assert site.status("held") == (False,)
    assert "a hold that was lifted" in site.cli("verify").err
    assert site.cli("stage", "publish", versions[1]).code == site.cli("verify").code == 0


def test_a_rollback_to_what_a_restored_redis_serves_is_recorded(site, server):
    versions = publish_days(site, [1])
    backup = Backup(site, server)
    publish_days(site, [2])
    backup.restore_redis()
    site.cli("rollback")
    assert site.cli("verify", "--json").json["version"] == versions[0]


def test_a_refused_version_is_listed_as_such_and_a_rollback_to_it_warns(site, versions):
    refused, held = make_version(site, 4, (9, 1, 0, 0)).name, make_version(site, 5).name
    site.cli("stage", "publish", refused)
    assert "Warning" not in site.cli("rollback", "--to", versions[0]).err
    site.cli("stage", "publish", held)
    states = {row["version"]: row["state"] for row in site.cli("versions", "--json").json}
    assert states[refused] == "refused"
    assert states[held] == "never served"
    assert "share of article moves from 0.300 to 0.900" in site.cli("rollback", "--to", refused).err
    assert "may never have been checked" in site.cli("rollback", "--to", held).err


def test_a_gateway_that_does_not_speak_http_does_not_fail_a_round(site):
    with socket.create_server(("127.0.0.1", 0)) as gateway:

        def answer():
            with gateway.accept()[0] as connection:
                connection.sendall(b"-ERR \x1b[2J\r\n")
                connection.recv(1 << 16)
                connection.recv(1 << 16)

        threading.Thread(target=answer, daemon=True).start()
        site.configure(metrics={"pushgateway": f"http://127.0.0.1:{gateway.getsockname()[1]}"})
        result = site.cli("stage", "publish", make_version(site, 1).ref)
    assert result.code == 0
    assert r"-ERR \x1b[2J" in result.err


def test_on_a_full_disk_a_failed_round_shows_in_the_metrics(site, versions, monkeypatch):
    drifted, metrics, sync = make_version(site, 4, users=10), site.folder / "var/metrics/feedquota.prom", Folder.sync

    def with_room_only_for_what_was_deleted(folder, path):
        if metrics.exists() and path != str(metrics.parent):
            raise OSError(28, "")
        sync(folder, path)

    monkeypatch.setattr(Folder, "sync", with_room_only_for_what_was_deleted)
    assert site.cli("stage", "publish", drifted.ref).code == 3
    assert site.metrics()["feedquota_round_failed"] == 1
