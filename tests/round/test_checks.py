from datetime import date
from pathlib import Path

import pytest

from pipeline.config.checks import CheckSettings
from pipeline.cutoff import Cutoff
from pipeline.feed import Feed
from pipeline.logs.window import survey_log
from pipeline.round.checks import share_drift, user_drift, volume_drift
from pipeline.workdir.manifests import Volume

EXAMPLES = Path(__file__).parents[2] / "examples"
LIMITS = CheckSettings()


def day(scale=1.0, hours=24, posts=0.2):
    by_hour = [round(100 * scale)] * hours + [0] * (24 - hours)
    on_posts = round(sum(by_hour) * posts)
    return Volume(by_hour=by_hour, by_token={"video": sum(by_hour) - on_posts, "post": on_posts})


@pytest.mark.parametrize(
    ("today", "limit"),
    [
        (day(0.6), None),
        (day(2.5, posts=0.1), None),
        (day(0.4), "has 960 clicks, 0.40 times the usual 2,400 (checks.min_volume is 0.5)"),
        (day(4), "max_volume"),
        (day(hours=17), "silent from 17:00 to 24:00, hours that usually hold 0.29"),
        (day(posts=0.01), "24 clicks on post, 0.05 times its usual share of 20.0%"),
    ],
)
def test_a_day_is_judged_against_the_median_of_recent_days(today, limit):
    volumes = {"1": day(), "2": day(9), "3": day(0), "4": day(), "5": today, "6": day(9)}
    findings = list(volume_drift(volumes, "5", LIMITS))
    assert [limit in finding for finding in findings] == ([True] if limit else [])


@pytest.mark.parametrize(
    ("users", "click_growth", "drifts"), [(71, 1, 0), (69, 1, 1), (131, 1, 1), (200, 2, 0), (60, 0.5, 1)]
)
def test_users_may_grow_with_the_clicks_but_not_vanish_with_them(users, click_growth, drifts):
    assert len(list(user_drift(users, 100, click_growth, LIMITS))) == drifts


def test_a_new_slot_is_no_drift_by_itself():
    live = {"a": 5000, "b": 5000}
    assert not list(share_drift({"a": 3000, "b": 3000, "new": 4000}, live, LIMITS))
    assert "a moves from 0.500 to 0.700" in next(share_drift({"a": 7000, "b": 3000}, live, LIMITS))


@pytest.mark.parametrize(
    ("name", "last", "least"), [("kuairand", "2022-05-08", 1), ("complete_journey", "2017-12-31", 0.95)]
)
@pytest.mark.slow
def test_default_limits_pass_real_days_and_catch_half_of_one(
    spark, real_logs, tmp_path, monkeypatch, name, last, least
):
    monkeypatch.setenv("FEEDQUOTA_CLICKS__PATH", str(real_logs / name))
    monkeypatch.setenv("FEEDQUOTA_WORKDIR", str(tmp_path))
    feed = Feed.open(EXAMPLES / f"{name}.toml")
    volumes = survey_log(feed, Cutoff.after(date.fromisoformat(last), feed.settings.timezone)).volumes
    days = [when for when in volumes if when >= min(when for when in volumes if volumes[when].by_token)]
    assert sum(not list(volume_drift(volumes, when, LIMITS)) for when in days) >= least * len(days)
    for when in days[3:]:
        halved = volumes[when].changed(by_hour=volumes[when].by_hour[:12] + [0] * 12)
        assert list(volume_drift(volumes | {when: halved}, when, LIMITS))
