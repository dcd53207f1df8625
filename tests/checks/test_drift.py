from datetime import UTC, datetime, timedelta

import pytest

from pipeline.checks.drift import share_drift, user_drift
from pipeline.config.checks import CheckSettings
from tests.support.prometheus import assert_firing, held_steady
from tests.support.site import march
from tests.support.versions import make_version, publish

LIMITS = CheckSettings()


@pytest.mark.parametrize(
    ("users", "click_growth", "drifts"), [(71, 1, 0), (69, 1, 1), (131, 1, 1), (200, 2, 0), (60, 0.5, 1)]
)
def test_users_may_grow_with_the_clicks_but_not_vanish_with_them(users, click_growth, drifts):
    assert len(list(user_drift(users, 100, click_growth, LIMITS))) == drifts


def test_a_new_slot_is_no_drift_by_itself():
    live = {"a": 5000, "b": 5000}
    assert not list(share_drift({"a": 3000, "b": 3000, "new": 4000}, live, LIMITS))
    assert "a moves from 0.500 to 0.700" in next(share_drift({"a": 7000, "b": 3000}, live, LIMITS))


def write_clicks(site, day, hour, token, count=1):
    site.add_clicks(day, f"{hour}{token}", [(f"u{user}", hour, token) for user in range(20)] * count)


def an_even_day_served(site):
    site.configure(model={"kind": "statistical"}, modalities={"a": "a", "b": "b"}).add_model()
    write_clicks(site, 1, 10, "a", 5)
    write_clicks(site, 1, 10, "b", 5)
    site.run(1)


@pytest.fixture
def site(finished):
    return finished(an_even_day_served)


def test_refreshes_cannot_drift_in_small_steps_and_a_rollback_goes_to_before_the_first(site):
    [live] = site.status("version")
    results = []
    while not results or results[-1].code == 0:
        hour = len(results) + 1
        assert hour < 8
        write_clicks(site, 2, hour, "a", 3)
        results.append(site.cli("refresh", "--cutoff", f"2026-03-02T{hour:02}:30"))
    assert len(results) > 2
    assert results[-1].code == 3
    assert f"The last clean version is {live}" in results[-1].err
    assert site.cli("rollback", "--json").json["version"] == live


def test_a_live_cutoff_in_the_future_blocks_no_real_round(site, server):
    tomorrow = f"{datetime.now(UTC) + timedelta(days=1):%FT%TZ}"
    pointer = server.client.get("feedquota:{control}:pointer")
    server.client.set("feedquota:{control}:pointer", pointer.replace("2026-03-02T00:00:00Z", tomorrow))
    write_clicks(site, 2, 10, "a")
    assert site.cli("run", "--day", march(2), "--json").json["outcome"] == "published"


def test_with_every_live_user_erased_the_next_round_says_that_it_cannot_judge(site):
    site.add_clicks(2, "new", [("newcomer", 10, "a")])
    assert site.cli("erase", *(f"u{user}" for user in range(20))).code == 0
    report = site.cli("run", "--day", march(2), "--json").json
    assert report["outcome"] == "published"
    assert report["users"] == 1
    assert any("no users left" in warning for warning in report["warnings"])


def test_users_who_leave_slowly_give_a_warning_and_fire_an_alert(bare_site, tmp_path):
    for day, users, alerts in ((1, 100, []), (2, 80, []), (3, 64, ["FeedquotaLogIsSinking"])):
        report = publish(bare_site.feed, make_version(bare_site, day, users=users))
        assert ["users sank to 0.64" in warning for warning in report.warnings] == [True] * len(alerts)
        series = held_steady(bare_site.folder / "var/metrics/feedquota.prom")
        assert_firing(tmp_path, series, {"5m": alerts}, among="FeedquotaLogIsSinking")
