"""A report says why its round did not go live, whichever release stored it."""

import json
from unittest import mock

import pytest

from pipeline.publishing.control import Control
from pipeline.records import with_checksum
from tests.support.faults import damage
from tests.support.versions import make_version, publish_days

REFUSAL = "Refused v2; v1 stays live.\nUsers fell by 90%.\nVideo rose by 40 points.\nPass --allow-drift."


def cause_of_publishing(site, version):
    assert site.cli("stage", "publish", version.ref).code != 0
    return site.workdir.reports.last().cause


@pytest.fixture
def site(bare_site):
    publish_days(bare_site, (1, 2))
    return bare_site


def test_a_round_that_went_live_has_no_cause(site):
    assert site.workdir.reports.last().cause is None


def test_the_checks_are_the_cause_of_their_refusal(site):
    version = make_version(site, 3, users=10)
    assert cause_of_publishing(site, version) == "checks"
    assert list(site.workdir.reports.refusals()) == [version.name]


def test_a_hold_is_a_cause_and_counts_as_no_refusal_by_the_checks(site):
    site.cli("rollback")
    assert cause_of_publishing(site, make_version(site, 3)) == "hold"
    assert site.workdir.reports.refusals() == {}


def test_another_owner_is_a_cause(site, server):
    owner = json.loads(server.client.get("feedquota:{control}:owner"))
    server.client.set("feedquota:{control}:owner", json.dumps(owner | {"token": "another"}))
    assert cause_of_publishing(site, make_version(site, 3)) == "not_owner"


def test_damage_is_a_cause(site):
    version = make_version(site, 3)
    damage(site.folder / "var" / version.folder / version.files[0].path, "flipped")
    assert cause_of_publishing(site, version) == "damage"


def test_a_redis_that_is_away_is_an_outage(site, server):
    server.stop()
    assert cause_of_publishing(site, make_version(site, 3)) == "outage"


def test_an_error_that_is_not_ours_is_a_crash(site):
    with mock.patch.object(Control, "live", side_effect=ZeroDivisionError), pytest.raises(ZeroDivisionError):
        site.cli("stage", "publish", make_version(site, 3).ref)
    assert site.workdir.reports.last().cause == "crash"


def test_the_cause_is_stored_in_the_first_format_and_is_not_printed(site):
    site.cli("rollback")
    cause_of_publishing(site, make_version(site, 3))
    [file] = site.folder.glob("var/reports/*-refused.json")
    stored = json.loads(file.read_text())
    assert stored["cause"] == "hold"
    assert stored["format"] == 1
    assert "cause" not in site.workdir.reports.last().as_printed()


def store_as(release, site, outcome, error):
    fields = {"format": 1, "outcome": outcome, "version": "v2", "error": error, "finished": 0}
    content = json.dumps(fields).encode() if release == 1 else with_checksum(fields)
    site.workdir.folder.write(f"reports/20260301T000000.000000Z-{outcome}.json", content)


@pytest.mark.parametrize("release", [1, 2])
@pytest.mark.parametrize(
    ("outcome", "error", "cause"),
    [
        ("refused", REFUSAL, "checks"),
        ("refused", "Publishing is on hold since 2026-03-01T00:00:00Z, by ann: Refused v2.", "hold"),
        ("refused", 'The namespace "feedquota" belongs to another workdir.', "not_owner"),
        ("refused", "Redis at 127.0.0.1:6379 has maxmemory-policy allkeys-lru.", "safeguard"),
        ("failed", "ZeroDivisionError", "crash"),
        ("failed", "Cannot reach Redis.", "unknown"),
    ],
)
def test_an_earlier_releases_report_gets_its_cause_as_it_is_read(bare_site, release, outcome, error, cause):
    store_as(release, bare_site, outcome, error)
    assert bare_site.workdir.reports.last().cause == cause


@pytest.mark.parametrize("release", [1, 2])
def test_an_earlier_releases_refusal_gets_its_findings_as_it_is_read(bare_site, release):
    store_as(release, bare_site, "refused", REFUSAL)
    assert bare_site.workdir.reports.refusals() == {"v2": "Users fell by 90%. Video rose by 40 points."}
