import json

import pytest

from pipeline.round.outdated import OutdatedPlan
from pipeline.round.round import Round
from tests.support.site import march
from tests.support.versions import make_version


def one_day_served(site):
    site.configure(model={"kind": "statistical"}, arms={"same": {}}).simulate(days=1, users=50).add_model()
    site.run(1)


@pytest.fixture
def site(finished):
    return finished(one_day_served)


@pytest.fixture
def live(site):
    return site.workdir.ledger.live_version()


def status(site):
    return site.cli("status", "--json").json


def test_stopping_no_experiment_publishes_nothing_past_the_checks(site, live):
    site.configure(modalities={"article": "video", "video": "article", "post": "post", "mini_video": "mini_video"})
    stopped = site.cli("experiment", "stop", "--json")
    assert stopped.json == {"experiment": None, "arms": {"default": 100}, "version": live}
    assert "nothing changes" in stopped.err
    assert status(site)["version"] == live


def test_stopping_a_small_arm_does_not_serve_everybody_a_policy_that_apply_refused(site, live):
    site.cli("experiment", "start", "launch", "same=5")
    assert site.configure(quota={"floors": {"post": 9}}).cli("apply").code == 3
    stopped = site.cli("experiment", "stop")
    assert stopped.code == 3
    assert "put it back and stop again" in stopped.err
    assert status(site)["served_shares"]["post"] < 0.5
    assert site.configure(quota={"floors": None}).cli("experiment", "stop", "--json").json["version"] == live


def test_stopping_a_test_whose_arms_hide_a_new_policy_does_not_serve_it_unchecked(site, live):
    site.configure(arms={"control": {"quota": False}, "own": {"quota": {"floors": {"article": 1}}}})
    assert site.cli("experiment", "start", "launch", "own=50", "--allow-drift").code == 0
    assert site.configure(quota={"floors": {"post": 9}}).cli("experiment", "stop").code == 3


@pytest.mark.parametrize("percent", [50, 100])
def test_stopping_a_large_arm_takes_its_users_back_however_far_they_were_moved(site, live, percent):
    site.configure(arms={"posts": {"quota": {"floors": {"post": 9}}}})
    assert site.cli("experiment", "start", "launch", f"posts={percent}", "--allow-drift").code == 0
    assert site.cli("experiment", "stop", "--json").json["version"] == live


def test_a_torn_record_of_an_old_swap_stops_no_experiment(site, live):
    (site.folder / "var/served/swaps/1000000-old.json").write_text("{")
    assert site.cli("experiment", "start", "launch", "same=50").code == 0


def test_a_stop_that_a_hold_kept_from_going_live_is_finished_by_the_next_stop(site, live):
    started = site.cli("experiment", "start", "launch", "same=50", "--json").json["version"]
    site.cli("rollback", "--to", started)
    assert site.cli("experiment", "stop", "--json").json["version"] is None
    site.cli("resume")
    assert status(site)["experiment"] == "launch"
    assert site.cli("experiment", "stop", "--json").json["version"] == live
    assert status(site)["experiment"] is None


def test_an_experiment_that_was_stored_before_arms_had_a_setting_goes_on(site, live):
    started = site.cli("experiment", "start", "launch", "same=50", "--json").json["version"]
    file = site.folder / "var/served/experiment.json"
    stored = json.loads(file.read_text())
    del stored["checksum"]
    for arm in stored["arms"].values():
        del arm["model"]
    file.write_text(json.dumps(stored))
    report = site.cli("run", "--day", march(1), "--json").json
    assert report["outcome"] == "unchanged"
    assert report["version"] == started


def test_a_split_that_never_settles_ends_with_a_message(bare_site, monkeypatch):
    def always_outdated(feed, quotas, **options):
        raise OutdatedPlan(quotas, feed.settings)

    monkeypatch.setattr("pipeline.round.round.publish", always_outdated)
    monkeypatch.setattr(Round, "quotas_again", lambda _, quotas: quotas)
    result = bare_site.cli("stage", "publish", make_version(bare_site, 1).ref)
    assert result.code == 1
    assert "changed 10 times" in result.err
    assert bare_site.workdir.reports.last().outcome == "failed"


def test_the_metric_and_the_guards_are_fixed_at_the_start(site, live):
    def start(*options):
        return site.cli("experiment", "start", "launch", "same=50", "--allow-drift", "--json", *options)

    assert start("--guard", "seconds=1.5%").json["metric"] == "clicks"
    assert start("--guard", "seconds=1.5").json["guards"] == {"seconds": 1.5}
    assert "are fixed" in start("--guard", "seconds=9").err
    assert "are fixed" in start("--guard", "seconds=1.5", "--metric", "seconds").err
    site.cli("experiment", "stop")
    assert site.workdir.experiments.criteria("launch").guards == {"seconds": 1.5}


@pytest.mark.parametrize(
    ("objective", "metric"), [({"clicks": 0, "minutes": 1}, "seconds"), ({"minutes": 2}, "objective")]
)
def test_the_controls_objective_decides_by_default(bare_site, objective, metric):
    arms = {"control": {"quota": {"objective": objective}}, "by_clicks": {}}
    assert (
        bare_site.configure(arms=arms).cli("experiment", "start", "x", "by_clicks=5", "--json").json["metric"] == metric
    )


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--guard minutes=1", "Choose from: clicks, seconds"),
        ("--guard seconds=-1", "Write it as METRIC=PERCENT"),
        ("--guard seconds=100", "could never be broken"),
        ("--guard users_who_visit=1", "under [impressions]"),
        ("--metric users_who_click", "Decide by days_with_a_click"),
    ],
)
def test_criteria_that_cannot_be_judged_start_nothing(bare_site, options, complaint):
    refused = bare_site.configure(arms={"same": {}}).cli("experiment", "start", "x", "same=5", *options.split())
    assert refused.code == 2
    assert complaint in refused.err
    assert not bare_site.workdir.ledger.has_experiment()
