import os
import shutil
from collections import Counter

import pyarrow.parquet as pq
import pytest

from pipeline.artefacts.manifests import Exposures
from pipeline.operations.readiness import clicks_are_ready
from pipeline.round.tidying import prune
from tests.support.site import Site, march

# Everybody is shown mostly video. By user, the clicks that they make on a day.
SHOWN = {"article": 10, "video": 70, "mini_video": 10, "post": 10}
CLICKED = {
    "poster": {"video": 7, "post": 5},
    "watcher": {"video": 20, "immersive_video": 10, "article": 1},
    "reader": {"video": 4, "article": 4, "mini_video": 1},
    "unlogged": {"mini_video": 3},
}


def write_day(site, day, shown=SHOWN):
    def rows(counts_by_user):
        return [(user, 10, token) for user, counts in counts_by_user.items() for token in Counter(counts).elements()]

    site.add_clicks(day, "log", rows(CLICKED))
    write_impressions(site, day, rows(dict.fromkeys(CLICKED.keys() - {"unlogged"}, shown)))


def write_impressions(site, day, rows):
    """Their log has a name of its own for the user's column."""
    file = Site(site.folder / "impressions").add_clicks(day, "log", rows)
    pq.write_table(pq.ParquetFile(file).read().rename_columns({"user_id": "who"}), file)


@pytest.fixture
def site(site):
    site.configure(impressions={"path": str(site.folder / "impressions/clicks"), "columns": {"user_id": "who"}})
    site.configure(model={"kind": "statistical"}, quota={"policy": "rates"}, checks={"max_share_change": 1}).add_model()
    return site


def latest_exposures(site):
    return max(site.artefacts.manifests(Exposures), key=lambda exposures: exposures.finished)


def test_an_impression_log_that_lost_a_slot_is_refused(site):
    for day in range(1, 5):
        write_day(site, day)
    assert site.cli("run", "--day", march(4)).code == 0
    write_day(site, 5, SHOWN | {"post": 0})
    refused = site.cli("run", "--day", march(5))
    assert refused.code == 3
    assert "2026-03-05 has 0 impressions on post" in refused.err


def test_rates_serve_what_is_clicked_for_how_often_it_is_shown_and_read_each_day_once(site):
    for day in (1, 2, 3):
        write_day(site, day)
    quotas = site.quotas(site.cli("run", "--day", march(2), "--json").json["version"])
    favourites = {user: site.settings.slots[row["counts"].index(max(row["counts"]))] for user, row in quotas.items()}
    assert favourites.items() >= {"poster": "post", "watcher": "video", "reader": "article"}.items()
    video = site.cli("get", "watcher", "--explain", "--json").json["rates"]["video"]
    assert (video["shown"], video["clicked"]) == pytest.approx((70 * 1.97, 30 * 1.97))
    assert "starved" in site.cli("get", "watcher", "--explain").out
    unlogged = site.cli("get", "unlogged", "--explain", "--json").json
    article, commercial = (unlogged["probabilities"][token] for token in ("article", "commercial"))
    assert unlogged["rates"] == {}
    assert unlogged["shares"]["article"] == pytest.approx(article / (1 - commercial), abs=1e-4)

    write_day(site, 1, SHOWN | {"post": 40})
    version = site.cli("run", "--day", march(3), "--json").json["version"]
    assert latest_exposures(site).counted_days == 2
    twin = site.twin("twin")
    assert (
        twin.cli("backfill", "--from", march(3), "--to", march(3), "--dry-run", "--json").json[0]["version"] == version
    )
    assert not (twin.folder / "var/surveys").exists()
    assert twin.rows(twin.build(march(3))) == site.quotas(version)

    # A change of rules reads neither log.
    for log in ("impressions", "clicks"):
        (site.folder / log).rename(site.folder / f"{log}.away")
    site.configure(quota={"floors": {"mini_video": 1}, "caps": {"video": 6}})
    counts = [row["counts"] for row in site.quotas(site.cli("apply", "--json").json["version"]).values()]
    assert all(video <= 6 and mini_video >= 1 for _, video, mini_video, _ in counts)


def test_rates_as_an_arm_meet_a_target_and_are_covered_by_erasure_and_retention(site):
    write_day(site, 1)
    quota = {"policy": "rates", "rounding": "sampled", "targets": {"mini_video": {"min": 0.4}}}
    site.configure(quota={"policy": "plain"}, arms={"exposed": {"quota": quota}})
    assert site.cli("run", "--day", march(1)).code == 0
    assert not site.artefacts.names(Exposures)
    assert site.cli("experiment", "start", "trial", "exposed=100").code == 0
    before = site.quotas(site.workdir.ledger.live_version())
    served = sum(row["shares"][2] * sum(CLICKED[user].values()) for user, row in before.items())
    assert served / sum(sum(own.values()) for own in CLICKED.values()) == pytest.approx(4020, abs=20)

    assert site.cli("erase", "watcher", "--json").json["exposures"] == 1
    assert set(site.rows(latest_exposures(site))) == {"poster", "reader"}
    del before["watcher"]
    assert site.rows(site.build(march(1), rebuild=True)) == before

    def kept_when_old():
        for file in (site.folder / "var").rglob("*"):
            os.utime(file, (0, 0))
        prune(site.feed)
        return site.artefacts.names(Exposures)

    assert kept_when_old()
    assert site.cli("experiment", "stop").code == 0
    assert site.configure(quota={"page_size": 12}).cli("apply").code == 0
    assert not kept_when_old()


def test_missing_or_bad_impressions_are_refused_by_name_and_nothing_goes_live(site):
    def refusal():
        result = site.cli("run", "--day", march(1))
        assert result.code == 2
        assert site.workdir.ledger.last_live() is None
        return result.err

    write_day(site, 1, {"story": 9})
    assert "impressions.ignore_modalities" in refusal()
    write_impressions(site, 1, [("stranger", 10, "post")])
    assert "impressions.columns.user_id" in refusal()
    site.add_clicks(1, "more", [("reader", 11, "post")] * 100)
    write_day(site, 1, {"video": 9})
    assert "no impressions of the slot post" in refusal()
    shutil.rmtree(site.folder / "impressions/clicks/dt=2026-03-01")
    assert "has no impressions on any day" in refusal()
    assert not clicks_are_ready(
        site.configure(impressions={"ready_marker": "impressions/clicks/{day}"}).settings, march(1)
    )
    site.configure(impressions={"path": None})
    assert '"rates" needs a log of what was shown, and [impressions] names none' in site.cli("status").err


def test_rates_are_multiplied_by_what_a_click_is_worth(site):
    users = [f"u{user}" for user in range(20)]
    seconds = {"article": 33, "video": 30, "mini_video": 30, "post": 30}
    site.add_clicks(1, "log", [(user, 10, token, None, seconds[token]) for user in users for token in SHOWN] * 2)
    write_impressions(site, 1, [(user, 10, token) for user in users for token in SHOWN] * 10)
    site.configure(quota={"objective": {"clicks": 0, "minutes": 1}, "weights": {"post": 0.9}})
    article, video, _, post = site.quotas(site.run(1)["version"])["u0"]["shares"]
    assert (article / video, post / video) == pytest.approx((1.1**6, 0.9**6), rel=0.005)
