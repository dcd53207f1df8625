"""No erasure is lost, however many overlap and whenever each lands."""

import json
import tarfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from pipeline.artefacts.manifests import Quotas, Sequences
from pipeline.workdir.folder import Folder
from tests.support.erasers import PROCESSES, is_an_erasure, start_erasure
from tests.support.faults import damage, places_naming
from tests.support.versions import make_version, publish, publish_days, served, user_ids

pytestmark = pytest.mark.usefixtures("no_grace")

USERS = user_ids(40)
LOCK = "feedquota:{control}:turn"


@contextmanager
def frozen_before(is_the_file, meanwhile, *, then_killed=False):
    write, waiting = Folder.write, [meanwhile]

    def write_late(folder, file, content):
        if is_frozen := bool(waiting) and is_the_file(file):
            waiting.pop()()
        write(folder, file, content)
        if is_frozen and then_killed:
            raise KeyboardInterrupt

    with mock.patch.object(Folder, "write", write_late):
        yield
    assert not waiting


def listed(site, users=USERS):
    instants = site.workdir.erasures.after(0).instants_of(users)
    return [user for user, instant in zip(users, instants, strict=True) if instant]


def test_twenty_first_erasures_lose_no_id_although_one_is_frozen_for_longer_than_any_lock(bare_site, server):
    publish_days(bare_site, (1, 2), users=USERS)
    bare_site.cli("rollback", "--reason", " and ".join(USERS[:21]))
    frozen, thawed = PROCESSES.Event(), PROCESSES.Event()
    late = start_erasure(bare_site.config, USERS[0], frozen, thawed)
    assert frozen.wait(120)
    server.client.delete(LOCK)
    others = [start_erasure(bare_site.config, user) for user in USERS[1:20]]
    for process in others:
        process.join(120)
    thawed.set()
    late.join(120)

    assert listed(bare_site) == USERS[:20]
    assert [process.exitcode for process in (late, *others)] == [0] * 20
    assert [place for user in USERS[:20] for place in places_naming(user, bare_site, server)] == []
    assert list(served(server.url, USERS)) == USERS[20:]
    assert bare_site.cli("verify").code == 0
    assert [version["users"] for version in bare_site.cli("versions", "--json").json] == [20, 20]


def test_work_that_obeys_later_erasures_does_not_pass_for_obeying_one_that_landed_late(bare_site, server):
    publish_days(bare_site, [1], users=USERS)
    bare_site.cli("erase", USERS[0])
    versions = []

    def meanwhile():
        server.client.delete(LOCK)
        assert bare_site.cli("erase", USERS[2]).code == 0
        versions.append(make_version(bare_site, 2, users=[USERS[1], *USERS[2:]]))  # in which USERS[2] is back
        publish(bare_site.feed, versions[0])

    with frozen_before(is_an_erasure, meanwhile, then_killed=True):
        assert bare_site.cli("erase", USERS[1]).code != 0
    assert bare_site.cli("stage", "publish", versions[0].ref).code == 0
    assert places_naming(USERS[1], bare_site, server) == []
    assert list(served(server.url, USERS)) == USERS[2:]


def test_first_erasures_that_each_chose_a_key_both_count(bare_site, server):
    def meanwhile():
        server.client.delete(LOCK)
        bare_site.cli("erase", USERS[1])

    with frozen_before(lambda file: file == "served/erasures/index.json", meanwhile):
        bare_site.cli("erase", USERS[0])
    assert listed(bare_site) == USERS[:2]


def test_an_overtaken_erasure_that_overwrites_a_newer_manifest_costs_no_version(bare_site, server):
    [version] = publish_days(bare_site, [1], users=USERS)
    with frozen_before(
        lambda file: file == f"quotas/{version}/manifest.json", lambda: bare_site.cli("erase", USERS[1])
    ):
        assert bare_site.cli("erase", USERS[0]).code == 0
    assert sorted(bare_site.rows(bare_site.artefacts.load(Quotas, version))) == USERS[2:]


def test_an_erasure_changes_no_file_of_the_list(bare_site):
    bare_site.cli("erase", USERS[0])
    before = {file: file.read_bytes() for file in bare_site.folder.glob("var/served/erasures/*")}
    bare_site.cli("erase", USERS[1], USERS[0])
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize("how", ["deleted", "flipped"])
@pytest.mark.parametrize("which", range(3))
def test_a_lost_or_damaged_erasure_is_named_although_nothing_else_knows_of_it(bare_site, which, how):
    for user in USERS[:3]:
        bare_site.cli("erase", user)
    file = sorted(bare_site.folder.glob("var/served/erasures/*.parquet"))[which]
    damage(file, how)
    refused = bare_site.cli("erase", USERS[3])
    assert refused.code == 2
    assert str(file) in refused.err


def test_an_erasure_that_is_lost_with_its_step_is_missed(bare_site):
    for user in USERS[:3]:
        bare_site.cli("erase", user)
    middle = sorted(bare_site.folder.glob("var/served/erasures/*.parquet"))[1]
    for file in middle.parent.glob(f"*{middle.name}*"):
        file.unlink()
    assert "is missing" in bare_site.cli("erase", USERS[3]).err


def test_a_list_of_release_2_goes_on_whole_and_gets_a_format_that_it_refuses(bare_site):
    with tarfile.open(Path(__file__).parents[1] / "releases/release-2.tar.gz") as archive:
        archive.extractall(bare_site.folder, [one for one in archive if "refreshed/var/served/erasures" in one.name])
    (bare_site.folder / "refreshed/var").rename(bare_site.folder / "var")
    stamp = bare_site.workdir.erasures.latest
    bare_site.cli("erase", USERS[5])
    erasures = bare_site.workdir.erasures
    assert listed(bare_site) == [USERS[2], USERS[5]]
    assert list(erasures.beyond(stamp - 1).instants_of(USERS[2:3])) == [stamp]
    assert list(erasures.beyond(stamp).instants_of(USERS[2:3])) == [0]
    assert erasures.redactor()(f"user={USERS[2]}") == "user=[erased]"
    assert json.loads((bare_site.folder / "var/served/erasures/index.json").read_text())["format"] == 2


def test_a_round_packs_many_small_erasures_and_loses_nothing_with_the_pack(bare_site):
    users, erasures = user_ids(110), bare_site.workdir.erasures
    with mock.patch("os.fsync"):
        for user in users:
            erasures.record([user], 1000)
    publish_days(bare_site, [1], users=["somebody"])
    with mock.patch.object(Folder, "read", autospec=True, side_effect=Folder.read) as read:
        assert listed(bare_site, users) == users
    assert read.call_count < 5
    [pack] = bare_site.folder.glob("var/served/erasures/*.pack")
    damage(pack, "flipped")
    assert listed(bare_site, users) == users


def test_a_round_gives_what_a_rebuild_gives_after_an_erasure_that_landed_late(site, server):
    site.configure(model={"kind": "statistical"}, clicks={"delay": 0, "lookback_days": 1})

    def meanwhile():
        server.client.delete(LOCK)
        click = int(time.time()) + 1
        site.write("b.csv", f"user_id,event_time,modality\nleaver,{click},post\nstayer,{click},post\n")
        time.sleep(click + 1.1 - time.time())
        snapshots.append(site.cli("stage", "sequences", "--cutoff", "now").out.strip())

    snapshots = []
    with frozen_before(is_an_erasure, meanwhile):
        assert site.cli("erase", "leaver").code == 0
    site.artefacts.discard(Sequences, snapshots[0].partition("/")[2])
    rebuilt = site.cli("stage", "sequences", "--cutoff", "now").out.strip()
    assert list(site.rows(site.artefacts.load(Sequences, rebuilt))) == ["stayer"]
