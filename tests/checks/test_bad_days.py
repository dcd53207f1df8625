"""Damage to a simulated log, by each way that a round can go live."""

import pandas as pd
import pytest

from tests.support.site import march


def relabelled(rows):
    return rows.assign(modality="video")


def without_posts(rows):
    return rows[~rows.modality.str.endswith("post")]


def multiplied(rows):
    return pd.concat([rows.drop(columns="item_id")] * 6)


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
    change(pd.read_parquet(file_of(site, day))).to_parquet(file_of(site, day), index=False)


def five_days_served(site):
    """The sixth is in the log."""
    site.configure(model={"kind": "statistical"}, checks={"max_share_change": None})
    site.simulate(days=6, users=300).add_model()
    site.run(5)


@pytest.fixture
def site(finished):
    return finished(five_days_served)


@pytest.mark.parametrize(
    ("day", "damage", "cause"),
    [
        (6, relabelled, "has 0 clicks on article"),
        (6, without_posts, "has 0 clicks on post"),
        (6, multiplied, "checks.max_volume"),
        (2, multiplied, "checks.max_volume"),
        (2, lambda rows: rows[:0], "2026-03-02 has 0 clicks"),
    ],
    ids=["relabelled", "lost", "multiplied", "an old day grown", "an old day emptied"],
)
def test_a_bad_day_is_refused_by_every_way_in(site, day, damage, cause):
    [live] = site.status("version")
    rewrite(site, day, damage)
    for way in (run, refresh, stages):
        refused = way(site)
        assert refused.code == 3, refused.err
        assert cause in refused.err
        assert f"The last clean version is {live}, which is live" in refused.err
        assert site.status("version") == (live,)


def test_late_and_corrected_files_are_served(site):
    pd.read_parquet(file_of(site, 4))[::10].assign(item_id=1).to_parquet(file_of(site, 4).with_name("late.parquet"))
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
