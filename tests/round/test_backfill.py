import pyarrow.compute as pc
import pyarrow.parquet as pq

from feedquota_client import QuotaReader
from tests.support.site import march


def backfill(site, first, last, *options):
    return site.cli("backfill", "--from", march(first), "--to", march(last), "--json", *options).json


def test_a_backfill_equals_daily_runs_and_after_a_late_file_rebuilds_only_from_that_day(site):
    site.configure(model={"kind": "statistical"}).simulate(days=3).add_model()
    daily = site.twin("daily")
    versions = [daily.run(day)["version"] for day in (1, 2, 3)]

    backfill(site, 1, 1)  # as if it had been interrupted
    days = backfill(site, 1, 3)
    assert [day["action"] for day in days] == ["skipped", "built", "built"]
    assert [day["version"] for day in days] == versions
    assert all(site.quotas(version) == daily.quotas(version) for version in versions)

    site.add_clicks(2, "late", [("late", 8, "post", 1)])
    files = set(site.folder.rglob("*"))
    plan = backfill(site, 1, 3, "--dry-run")
    assert [day["action"] for day in plan] == ["skip", "build", "build"]
    assert set(site.folder.rglob("*")) == files
    days = backfill(site, 1, 3)
    assert [day["action"] for day in days] == ["skipped", "built", "built"]
    assert [day["outcome"] for day in days] == ["superseded", "superseded", "published"]
    assert [day["version"] for day in days] == [day["version"] for day in plan]
    assert ["late" in site.quotas(day["version"]) for day in days] == [False, True, True]
    assert len(list(site.workdir.ledger.swaps())) == 4

    before = site.quotas(days[1]["version"])
    assert backfill(site, 2, 2, "--rebuild") == [days[1]]
    assert site.quotas(days[1]["version"]) == before


def test_a_refresh_scores_only_changed_users_equals_a_full_round_and_drops_those_who_left(site, server):
    site.configure(clicks={"lookback_days": 3}).simulate(days=4).add_model()
    site.add_clicks(1, "gone", [("expires", 8, "post", 1)])
    erased = site.add_clicks(3, "gone", [("erased", 8, "post", 1)])
    assert {"expires", "erased"} <= site.quotas(site.cli("run", "--day", march(3), "--json").json["version"]).keys()
    erased.unlink()
    site.cli("refresh", "--cutoff", "2026-03-04T10:00")
    report = site.cli("refresh", "--cutoff", "2026-03-04T12:00", "--json").json

    today = pq.read_table(site.clicks / "dt=2026-03-04")
    clicked = set(
        today.filter(pc.is_in(pc.hour(today["event_time"]), pc.cast([10, 11], "int64")))["user_id"].to_pylist()
    )
    assert 0 < report["users_scored"] == len(clicked) == report["users"] - report["users_reused"]
    assert site.artefacts.lineage_of_version(report["version"]).sequences.base.startswith("20260304T100000Z")
    full = site.twin("full")
    whole = full.cli("refresh", "--cutoff", "2026-03-04T20:00+08:00", "--json").json
    assert whole["version"] == report["version"]
    assert whole["users_reused"] == 0
    assert site.quotas(report["version"]) == full.quotas(whole["version"])
    quotas = QuotaReader.from_url(server.url, deadline=5).get_many(["expires", "erased"])
    assert [quota.reason for quota in quotas] == ["unknown_user"] * 2

    site.cli("models", "promote", site.add_model(seed=1))
    assert site.cli("refresh", "--cutoff", "2026-03-04T12:00", "--allow-drift", "--json").json["users_reused"] == 0
