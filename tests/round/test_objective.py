"""Quotas that aim at minutes, from the log to Redis."""

import shutil

import pytest

from pipeline.artefacts.manifests import Quotas, Scores
from tests.support.site import march

MINUTES = {"clicks": 0, "minutes": 1}
SECONDS = {"video": 90, "post": 30}


def clicks(hour, users=200):
    return [(f"u{user}", hour, token, None, seconds) for user in range(users) for token, seconds in SECONDS.items()]


@pytest.fixture
def site(site):
    site.configure(modalities={"video": "video", "post": "post", "article": "article"}, model={"kind": "statistical"})
    site.configure(checks={"max_share_change": 1}).add_model()
    return site


def odds(site, user="u7"):
    shares = site.cli("get", user, "--json").json["shares"]
    return shares["video"] / shares["post"]


def test_minutes_go_live_without_scoring_and_a_refresh_still_patches(site):
    site.add_clicks(1, "log", [*clicks(10), ("stuck", 9, "post", None, 864_000), ("slow", 9, "post", None, 80_000)])
    site.add_clicks(1, "rare", [("u0", 11, "article", None, 5)])
    site.run(1)
    before, scores = {user: odds(site, user) for user in ("u7", "new")}, site.artefacts.names(Scores)
    preview = site.cli("preview", "--set", "objective = { clicks = 0, minutes = 1 }", "--json").json

    log = shutil.move(site.clicks, site.folder / "away")
    applied = site.configure(quota={"objective": MINUTES}).cli("apply", "--json")
    shutil.move(log, site.clicks)
    assert "article has under 30 durations" in applied.err
    assert applied.json["served_shares"] == pytest.approx(preview["shares_after"], abs=0.005)
    assert preview["cosine_given_up"] > 0.01
    assert site.artefacts.names(Scores) == scores
    assert odds(site) / before["u7"] == pytest.approx(3, rel=0.05)  # one of 201 posts lasts ten times the mean
    assert odds(site, "new") / before["new"] == pytest.approx(3, rel=0.05)
    [step] = site.cli("get", "u7", "--explain", "--json").json["multipliers"]
    assert (step["step"], step["factors"]["video"]) == ("objective", 1.5)

    site.add_clicks(2, "log", [("u1", 1, "video", None, 500), ("u2", 2, "post", None, 1)])
    refresh = "refresh", "--cutoff", "2026-03-02T03:00", "--json"
    report, twin = site.cli(*refresh).json, site.twin("twin")
    assert report["users_scored"] == 2
    assert site.artefacts.load(Quotas, report["version"]).base == applied.json["version"]
    assert twin.quotas(twin.cli(*refresh).json["version"]) == site.quotas(report["version"])


def test_an_arm_has_an_objective_and_weights_of_its_own(site):
    site.configure(arms={"time": {"quota": {"objective": MINUTES, "weights": {"post": 2}}}})
    site.add_clicks(1, "log", clicks(10))
    site.run(1)
    version = site.cli("experiment", "start", "aim", "time=50", "--json").json["version"]
    by_arm = {row["arm"]: row["shares"][0] / row["shares"][1] for row in site.quotas(version).values()}
    assert by_arm[1] / by_arm[0] == pytest.approx(3 / 2, rel=0.002)
    assert len(site.artefacts.names(Scores)) == 1


def test_minutes_without_durations_are_refused_by_name(site):
    site.configure(quota={"objective": MINUTES}).add_clicks(1, "log", [click[:3] for click in clicks(10)])
    refused = site.cli("run", "--day", march(1))
    assert refused.code == 2
    assert "clicks.columns.duration" in refused.err


@pytest.mark.parametrize(
    ("quota", "words"),
    [
        ({"objective": {"clicks": 0}}, "both 0"),
        ({"objective": {"minutes": -1}}, "quota.objective.minutes"),
        ({"weights": {"vidoe": 2}}, '"vidoe" is neither a slot nor a token'),
        ({"weights": {"video": 0}}, "quota.weights.video"),
    ],
)
def test_an_objective_or_a_weight_that_means_nothing_is_refused(bare_site, quota, words):
    refused = bare_site.configure(quota=quota).cli("status")
    assert refused.code == 2
    assert words in refused.err
