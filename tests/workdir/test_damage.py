"""Each file of a workdir in turn is deleted, cut short and has a bit flipped. With THOROUGH=1, every such case runs."""

import itertools
import random
import re
import shutil

import pytest

from pipeline.artefacts.manifests import Quotas, Sequences
from tests.support.faults import DAMAGES, THOROUGH, Backup, damage, files_of
from tests.support.finished import USERS
from tests.support.site import march
from tests.support.versions import make_version, publish_days, served


def two_arms_served_and_a_user_erased(site):
    site.configure(model={"kind": "statistical"}, checks={"max_user_change": 5, "max_share_change": 1})
    site.configure(quota={"targets": {"post": {"min": 0.3}}}, arms={"wide": {"quota": {"page_size": 20}}})
    site.simulate(days=3, users=USERS).add_model()
    site.cli("experiment", "start", "trial", "wide=50")
    for day in (1, 2):
        site.run(day)
    assert site.cli("erase", "u0000001").code == 0


@pytest.fixture
def site(finished):
    return finished(two_arms_served_and_a_user_erased)


def every_case(site):
    return list(itertools.product(files_of(site), DAMAGES))


def assert_clean_result_or_file_named(site, server, command, cases, *, may_refuse=True):
    backup = Backup(site, server)
    chance = random.Random(0)
    before = served(server.url, USERS)
    assert command().code == 0
    clean = served(server.url, USERS)
    assert len(clean) > 20
    assert clean != before
    for file, how in cases:
        backup.restore()
        damage(file, how, chance.random())
        result = command()
        found = served(server.url, USERS)
        if result.code and may_refuse:
            assert str(file) in result.err, (file, how, result.err)
            assert found in (before, {}), (file, how, result.err)
        else:
            assert result.code == 0, (file, how, result.err)
            assert found == clean, (file, how, result.err)


def test_a_round_gives_the_clean_result_or_names_the_file(site, server):
    # A round takes seconds, so usually it meets one of each kind of file that it builds on, with one kind of damage.
    built_on = [file for file in files_of(site) if not re.search("20260302|reports|ticket|metrics|/quotas", str(file))]
    one_of_a_kind = {(file.relative_to(site.folder).parts[1], file.suffix, len(file.name)): file for file in built_on}
    cases = every_case(site) if THOROUGH else list(zip(one_of_a_kind.values(), itertools.cycle(DAMAGES)))
    assert_clean_result_or_file_named(site, server, lambda: site.cli("run", "--day", march(3)), cases)


def test_a_rollback_gives_the_clean_result(site, server):
    assert_clean_result_or_file_named(site, server, lambda: site.cli("rollback"), every_case(site), may_refuse=False)


def test_a_rollback_on_an_emptied_redis_gives_the_clean_result_or_names_the_file(site, server):
    def empty_redis_and_roll_back():
        server.client.flushall()
        return site.cli("rollback")

    # Once Redis is empty too, nothing can tell that a swap's record was ever there.
    cases = [(file, how) for file, how in every_case(site) if (file.parent.name, how) != ("swaps", "deleted")]
    assert_clean_result_or_file_named(site, server, empty_redis_and_roll_back, cases)


def test_a_snapshot_that_has_lost_a_file_is_not_built_upon(bare_site, spark):
    site = bare_site.simulate(days=2, users=USERS)
    site.add_model()
    expected = site.twin("clean")
    yesterday = site.snapshot(march(1))
    file = next((site.folder / "var" / yesterday.folder).glob("*.parquet"))
    file.unlink()
    refused = site.cli("stage", "scores", yesterday.ref)
    assert refused.code == 2
    assert f"{file} is missing" in refused.err
    result = site.cli("stage", "sequences", "--day", march(2))
    assert f"{file} is missing" in result.err
    today = site.artefacts.load(Sequences, result.out.strip())
    assert today.merged_from is None
    assert site.rows(today) == expected.rows(expected.snapshot(march(2)))


def test_what_a_writer_left_behind_is_not_data_and_a_stray_file_is_named(bare_site, server):
    [version] = publish_days(bare_site, [1])
    folder = bare_site.folder / "var" / bare_site.artefacts.load(Quotas, version).folder
    shutil.copytree(folder / "part=0", folder / "part=0/_temporary/0")
    server.client.flushall()
    assert bare_site.cli("publish").code == bare_site.cli("verify").code == 0
    stray = shutil.copy(next(folder.glob("part=0/*.parquet")), folder / "part=0/copy.parquet")
    assert f"{stray} is not in the manifest" in bare_site.cli("verify").err


def test_a_record_is_synced_before_it_takes_its_name_and_its_folder_after(bare_site, monkeypatch):
    version, synced = make_version(bare_site, 1), []
    file = bare_site.folder / "var" / version.ref / "ticket.json"
    file.unlink()
    monkeypatch.setattr("os.fsync", lambda descriptor: synced.append(file.exists()))
    bare_site.artefacts.tickets.stamp(version, 1)
    assert synced == [False, True]


@pytest.mark.parametrize("how", DAMAGES[1:])
def test_a_damaged_checkpoint_is_not_resumed(bare_site, how):
    bare_site.workdir.checkpoints.save("run", b"first epoch")
    bare_site.workdir.checkpoints.save("run", b"second epoch")
    assert bare_site.workdir.checkpoints.find("run") == b"second epoch"
    [file] = files_of(bare_site)
    damage(file, how)
    assert bare_site.workdir.checkpoints.find("run") is None


@pytest.mark.parametrize("how", DAMAGES[1:])
def test_the_embedded_redis_names_its_damaged_dump_and_is_refilled_without_it(bare_site, how):
    [version] = publish_days(bare_site.configure(redis={"url": "embedded"}), [1])
    damage(dump := bare_site.folder / "var/redis/dump.rdb", how)
    assert str(dump) in bare_site.cli("rollback").err
    dump.unlink()
    assert bare_site.cli("publish", "--json").json["version"] == version
