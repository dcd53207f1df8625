"""Checksums, erasure and retention follow a delta down to its base."""

import json
import os
import shutil

import numpy as np
import pytest

from pipeline.artefacts.manifests import MOST_DELTAS, Quotas
from pipeline.artefacts.tally import tally
from pipeline.errors import Damaged
from pipeline.round.tidying import prune
from tests.support.faults import damage, places_naming
from tests.support.site import march
from tests.support.versions import make_version, publish_days, store_manifest, user_ids

USERS = user_ids(100)


@pytest.fixture
def site(bare_site):
    return bare_site


@pytest.fixture
def chain(site):
    day = make_version(site, 1, users=USERS)
    first = make_version(site, 2, (2, 4, 3, 1), [*USERS[:10], "came", "stayed"], over=day, gone=USERS[98:])
    return day, first, make_version(site, 3, (3, 4, 3, 0), [*USERS[5:15], USERS[99]], over=first, gone=["came"])


def folder_of(site, version):
    return site.folder / "var" / version.ref


def test_a_delta_counts_all_its_users_and_only_it_has_the_newer_format(site, chain):
    assert [version.users for version in chain] == [100, 100, 100]
    totals = tally(site.artefacts.data, site.artefacts.verify_and_purge(chain[2])).arms[0]
    assert totals.users == 100
    assert totals.places[0] == 83 * 1 + 6 * 2 + 11 * 3
    stored = [json.loads((folder_of(site, version) / "manifest.json").read_text()) for version in chain]
    assert [manifest["format"] for manifest in stored] == [1, 2, 2]


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda folder: damage(next(folder.rglob("*.parquet")), "flipped"), "does not match its checksum"),
        (shutil.rmtree, "is missing, and quotas/"),
    ],
)
def test_a_delta_over_a_damaged_base_is_damaged(site, chain, spoil, complaint):
    spoil(folder_of(site, chain[0]))
    with pytest.raises(Damaged, match=f"{chain[0].name}.*{complaint}"):
        site.artefacts.load(Quotas, chain[2].name)


def test_a_delta_over_a_base_that_was_built_again_by_another_recipe_is_damaged(site, chain):
    store_manifest(site, chain[0].changed(recipe="other"))
    with pytest.raises(Damaged, match="built again with other settings"):
        site.artefacts.load(Quotas, chain[1].name)


def test_erased_users_leave_every_layer_and_each_count_follows(site, server, chain):
    before, erased = [site.quotas(version.name) for version in chain], [USERS[7], USERS[50], *USERS[98:], "came"]
    assert site.cli("erase", *erased).code == 0
    for version, rows in zip(chain, before, strict=True):
        left = {user: row for user, row in rows.items() if user not in erased}
        mended = site.artefacts.load(Quotas, version.name)
        assert site.rows(mended) == left
        assert mended.users == len(left)
        assert mended.arms[0].users == len(left)
    assert [place for user in erased for place in places_naming(user, site, server)] == []


def test_a_base_outlasts_its_retention_for_as_long_as_a_delta_needs_it(site, chain):
    def age(version):
        os.utime(folder_of(site, version) / "ticket.json", (0, 0))

    publish_days(site, [4], users=100)
    for version in chain[:2]:
        age(version)
    prune(site.feed)
    assert len(site.quotas(chain[2].name)) == 100
    age(chain[2])
    prune(site.feed)
    assert len(site.artefacts.names(Quotas)) == 1


def test_a_live_delta_whose_manifest_is_restored_still_has_its_base(site):
    older, day = (make_version(site, number, users=USERS) for number in (1, 2))
    delta = make_version(site, 3, users=USERS[:10], over=day)
    assert site.cli("stage", "publish", delta.ref).code == 0
    for version in (older, day, delta):
        os.utime(folder_of(site, version) / "ticket.json", (0, 0))
    manifest = folder_of(site, delta) / "manifest.json"
    sound = manifest.read_bytes()
    damage(manifest, "flipped")
    prune(site.feed)
    manifest.write_bytes(sound)
    assert site.artefacts.names(Quotas) == [day.name, delta.name]
    assert len(site.quotas(delta.name)) == 100


def test_a_full_chain_starts_again_from_its_whole_artefact(site):
    versions = [make_version(site, 1, users=USERS)]
    for day in range(2, MOST_DELTAS + 4):
        base = site.artefacts.load_base(Quotas, f"{site.cutoff(march(day)).label}-", lambda _: True)
        versions.append(make_version(site, day, users=USERS[:day], over=base))
    assert [len(version.layers) - 1 for version in versions] == [*range(MOST_DELTAS + 1), 1, 2]


@pytest.mark.parametrize(
    ("counts", "rules", "problems"),
    [
        ((1, 4, 3, 2), {"floors": [1, 0, 0, 0], "caps": [9, 4, 9, 9]}, set()),
        ((1, 4, 3, 2), {"floors": [2, 0, 0, 0]}, {"counts that break the rules"}),
        ((1, 4, 3, 2), {"caps": [9, 3, 9, 9]}, {"counts that break the rules"}),
        ((1, 4, 3, 2), {"page_size": 9}, {"counts that break the rules"}),
        ((0, 0, 0, 0), {"page_size": 0}, {"scores that are not numbers"}),
    ],
)
def test_the_tally_finds_what_is_unfit_to_serve(site, counts, rules, problems):
    [totals] = tally(site.artefacts.data, make_version(site, 1, counts, 10, **rules)).arms
    assert +totals.problems == dict.fromkeys(problems, 10)
    np.testing.assert_array_equal(totals.shares, np.array(counts) * 10_000)
