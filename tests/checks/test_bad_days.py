"""Damage to a simulated log, by each way that a round can go live."""

import shutil

import pandas as pd
import pytest

from tests.support.site import CLICKS, march


def relabelled(rows):
    return rows.assign(modality="video")


def without_posts(rows):
    return rows[~rows.modality.str.endswith("post")]


def multiplied(rows):
    return pd.concat([rows.assign(item_id=None)] * 6)


def run(site):
    return site.cli("run", "--day", march(6))


def refresh(site):
    return site.cli("refresh", "--cutoff", "2026-03-06T13:00")


def stages(site):
    ref = site.cli("stage", "sequences", "--day", march(6)).out.strip()
    for stage in ("scores", "quotas"):
        ref = site.cli("stage", stage, ref).out.strip()
    return site.cli("stage", "publish", ref)


def file_of(site, day):
    return site.clicks / f"dt={march(day)}/part-0.parquet"


def rewrite(site, day, change):
    store(change(pd.read_parquet(file_of(site, day))), file_of(site, day))


def store(rows, file):
    rows.to_parquet(file, index=False, schema=CLICKS)


def five_days_served(site):
    """The sixth is in the log."""
    site.configure(model={"kind": "statistical"}, checks={"max_share_change": None})
    site.simulate(days=6, users=300).add_model()
    site.run(5)


@pytest.fixture
def site(finished):
    return finished(five_days_served)


@pytest.mark.parametrize(
    ("day", "damage", "cause", "ways"),
    [
        (6, relabelled, "has 0 clicks on article", [run, refresh, stages]),
        (6, without_posts, "has 0 clicks on post", [run]),
        (6, multiplied, "checks.max_volume", [refresh]),
        (2, multiplied, "checks.max_volume", [refresh]),
        (2, lambda rows: rows[:0], "2026-03-02 has 0 clicks", [stages, run]),
    ],
    ids=["relabelled", "lost", "multiplied", "an old day grown", "an old day emptied"],
)
def test_a_bad_day_is_refused_by_every_way_in(site, day, damage, cause, ways):
    [live] = site.status("version")
    rewrite(site, day, damage)
    for way in ways:
        refused = way(site)
        assert refused.code == 3, refused.err
        assert cause in refused.err
        assert f"The last clean version is {live}, which is live" in refused.err
        assert site.status("version") == (live,)


def test_a_day_that_falls_silent_is_refused_until_it_is_excused(site):
    [live] = site.status("version")
    rewrite(site, 6, lambda rows: rows[rows.event_time.dt.hour < 12])
    for refused in (run(site), site.cli("refresh", "--cutoff", "2026-03-07T01:00")):
        assert refused.code == 3
        assert "2026-03-06 is silent from 12:00 to 24:00" in refused.err
        assert "checks.max_silent_share is 0.2" in refused.err
    assert site.status("version") == (live,)

    newcomer = site.twin("new")
    shutil.copytree(site.folder / "var/sequences", newcomer.folder / "var/sequences")
    assert newcomer.run(6)["warnings"]

    assert site.run(6, "--allow-drift")["outcome"] == "published"
    assert site.run(7, "--allow-empty-day")["outcome"] == "published"
    site.configure(checks={"exceptions": {"2026-03-08": "a holiday"}})
    assert site.run(8)["warnings"] == []


def test_late_and_corrected_files_are_served(site):
    store(pd.read_parquet(file_of(site, 4))[::10].assign(item_id=1), file_of(site, 4).with_name("late.parquet"))
    rewrite(site, 2, lambda rows: rows[rows.user_id > "u0000030"])
    for way in (refresh, run):
        served = way(site)
        assert served.code == 0, served.err
        assert "Warning" not in served.err


def test_rollback_passes_over_refreshes_that_had_too_little_of_the_bad_day_to_judge(site):
    [clean] = site.status("version")
    rewrite(site, 6, relabelled)
    for minute in (5, 10):
        early = site.cli("refresh", "--cutoff", f"2026-03-06T00:{minute:02}", "--json").json
        assert "cannot judge" in early["warnings"][0]
    assert f"The last clean version is {clean}. `feedquota rollback` now goes there" in refresh(site).err
    assert site.cli("rollback", "--json").json["version"] == clean
