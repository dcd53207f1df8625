"""Each file of a workdir in turn is deleted, cut short and has a bit flipped. With THOROUGH=1, every such case runs."""

import itertools
import random
import re
import shutil

import pytest

from pipeline.artefacts.manifests import Quotas, Sequences
from tests.support.faults import DAMAGES, THOROUGH, Backup, damage, files_of
from tests.support.site import march
from tests.support.versions import make_version, publish_days, served

USERS = 60


@pytest.fixture
def site(site):
    site.configure(model={"kind": "statistical"}, checks={"max_user_change": 5, "max_share_change": 1})
    site.simulate(days=3, users=USERS).add_model()
    return site


def test_a_round_and_a_rollback_give_the_clean_result_or_name_the_file(site, server):
    site.configure(quota={"targets": {"post": {"min": 0.3}}}, arms={"wide": {"quota": {"page_size": 20}}})
    site.cli("experiment", "start", "trial", "wide=50")
    for day in (1, 2):
        site.cli("run", "--day", march(day))
    site.cli("erase", "u0000001")
    backup, chance = Backup(site, server), random.Random(0)

    def emptied_redis_and_rollback():
        server.client.flushall()
        return site.cli("rollback")

    def round_of_the_next_day():
        return site.cli("run", "--day", march(3))

    def outcome(command, file=None, how=None):
        backup.restore()
        if file:
            damage(file, how, chance.random())
        return command(), served(server.url, USERS)

    before, files = served(server.url, USERS), files_of(site)
    every_case = [(file, how) for file in files for how in DAMAGES]
    # Once Redis is empty too, nothing can tell that a swap's record was ever there.
    leaving_a_trace = [(file, how) for file, how in every_case if (file.parent.name, how) != ("swaps", "deleted")]
    # A round takes seconds, so usually it meets one of each kind of file that it builds on, with one kind of damage.
    built_on = [file for file in files if not re.search("20260302|reports|ticket|metrics|/quotas", str(file))]
    one_of_a_kind = {(file.relative_to(site.folder).parts[1], file.suffix, len(file.name)): file for file in built_on}
    few_cases = list(zip(one_of_a_kind.values(), itertools.cycle(DAMAGES)))
    for command, cases, may_refuse in [
        (lambda: site.cli("rollback"), every_case, False),
        (emptied_redis_and_rollback, leaving_a_trace, True),
        (round_of_the_next_day, every_case if THOROUGH else few_cases, True),
    ]:
        clean = outcome(command)[1]
        assert len(clean) > 20
        assert clean != before
        for file, how in cases:
            result, found = outcome(command, file, how)
            if result.code and may_refuse:
                assert str(file) in result.err, (file, how, result.err)
                assert found in (before, {}), (file, how, result.err)
            else:
                assert result.code == 0, (file, how, result.err)
                assert found == clean, (file, how, result.err)


def test_a_snapshot_that_has_lost_a_file_is_not_built_upon(site):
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
