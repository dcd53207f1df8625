"""The report and the sizing, from a log through Spark. The ledger is written by hand, which spares the rounds."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.trials import Trial, Users, sizing
from feedquota_client.keys import point_of
from pipeline.experiments.figures import latest_lift, read_arms
from pipeline.experiments.sums import sum_by_day
from pipeline.quota.settings import Objective
from pipeline.reporting.metrics import export_metrics
from pipeline.workdir.experiments import Criteria
from tests.support.prometheus import assert_firing, held_steady
from tests.support.site import march
from tests.support.versions import make_pointer

IDS = np.array([f"u{number}" for number in range(1500)])
POINT = np.array([point_of("trial", user) for user in IDS])
IN_ARM = POINT < 5000


def serve(site, day, percent=50, experiment="trial"):
    """From the start of that day of March."""
    edge = 100 * percent
    control = {"name": "control", "points": [[edge, 10_000]], "users": 10_000 - edge}
    arm = {"name": "b", "points": [[0, edge]] if edge else [], "users": edge}
    site.workdir.ledger.record_swap(make_pointer(datetime(2026, 3, day, tzinfo=UTC), [control, arm], experiment))


def clicks_of(counts, seconds=20.0):
    """A log of (users, days) clicks from 1 March on. Each user's clicks last equally long."""
    user, day = (np.repeat(index.ravel(), counts.ravel()) for index in np.indices(counts.shape))
    number = np.arange(len(user))
    return pd.DataFrame(
        {
            "user_id": IDS[user],
            "event_time": pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(day * 86_400 + number, "s"),
            "modality": np.where(number % 2, "video", "article"),
            "item_id": number,
            "duration": np.broadcast_to(seconds, counts.shape)[user, day],
        }
    )


def write(site, table, name="clicks"):
    (site.folder / name).mkdir(exist_ok=True)
    table.to_parquet(site.folder / name / "all.parquet", coerce_timestamps="ms")


def habits(days):
    rng = np.random.default_rng(0)
    return rng.poisson(rng.gamma(2, 1, (len(IDS), 1)), (len(IDS), days))


def report(site, day, *options):
    return site.cli("experiment", "report", "--to", march(day), *options)


def test_spark_gives_what_the_benchmarks_sums_give_and_a_broken_guard_fires_its_alert(site, tmp_path):
    counts, seconds = habits(7), np.full((len(IDS), 7), 20.0)
    counts[:300, :3] = 0  # new users
    counts[7, 3:] = 900  # a crawler
    seconds[IN_ARM, 3:] = 10
    counts[8, 5], seconds[8, 5] = 1, 80_000  # a stuck timer
    log = clicks_of(counts, seconds)
    write(site, pd.concat([log, log[-2000::7]]))  # with repeats
    criteria = Criteria(guards={"seconds": 5, "users_who_click": 5})
    site.workdir.experiments.set_criteria("trial", criteria)
    serve(site, 4, 20), serve(site, 6, 50)
    found = report(site, 7, "--json").json

    users = Users(counts, counts * seconds)
    totals = Trial(users.on(slice(3)), users.on(slice(3, None)), np.array([[20], [20], [50], [50]])).totals(POINT)
    reading = read_arms(totals, ["control", "b"], criteria)["b"]
    assert found["users"] == counts.any(axis=1).sum()
    for metric, lift in found["arms"]["b"].items():
        assert lift == pytest.approx(latest_lift(reading, metric, found["users"]))
    assert found["so_far"]["b"]["seconds"]["2026-03-07"] == found["arms"]["b"]["seconds"]
    assert found["verdicts"]["b"]["broken_guards"] == ["seconds"]
    assert found["warnings"] == []
    for slot, share in {"article": 0.5, "video": 0.5, "post": 0}.items():
        assert (found["by_slot"]["b"][slot]["control"] or 0) == pytest.approx(
            share * found["arms"]["b"]["clicks"]["control"], rel=0.05
        )
    in_arm = np.stack([edge > POINT for edge in (2000, 2000, 5000, 5000)], axis=1)
    kept = users.daily[1][:, 3:][in_arm].sum() / users.seconds[:, 3:][in_arm].sum()
    assert found["outliers"]["seconds"]["taken"]["b"] == pytest.approx(1 - kept)
    page = Path(found["report"]).read_text()
    assert page.index("b broke a guard: seconds -") < page.index("<section>")

    metrics = site.folder / "var/metrics/feedquota.prom"
    alerts = {"1m": ["FeedquotaGuardIsBroken"]}
    assert_firing(tmp_path, held_steady(metrics), alerts, among="Feedquota(Guard|Experiment).*")
    assert 'experiment="trial",feed="feedquota",metric="users_who_click"} 0' in metrics.read_text()
    for day, percent, experiment in [(8, 0, "trial"), (9, 50, None)]:
        serve(site, day, percent, experiment)
        export_metrics(site.feed)
        assert "feedquota_experiment_guard_broken" not in site.metrics()


def test_segments_and_visits_show_that_an_arm_wins_new_users_on_one_surface(site):
    counts = habits(5)
    counts[:900, :2] = 0
    shown = clicks_of(np.ones_like(counts))
    counts[:900][~IN_ARM[:900] & (np.arange(900) % 2 == 0)] = 0  # half of the control's new users never click
    log = clicks_of(counts)
    is_new = log["user_id"].isin(IDS[:900])
    write(site, log.assign(tab=np.where(is_new, "<welcome>", np.where(log["user_id"] == "u999", "u999", "home"))))
    write(site, shown[shown["event_time"].dt.day != 4], "shown")
    write(site, pd.DataFrame({"user_id": IDS[1:], "age": np.arange(1, len(IDS)) // 900}), "users")
    site.configure(impressions={"path": "shown"}, users={"path": "users"}, context={"new": "age", "surface": "tab"})
    site.workdir.experiments.set_criteria("trial", Criteria(metric="objective", objective=Objective(minutes=3)))
    serve(site, 3)
    found = report(site, 5, "--json").json

    segments = found["segments"]
    assert found["verdicts"]["b"]["verdict"] == "better"
    assert found["sample_ratio"]["ok"]
    assert found["arms"]["b"]["objective"]["control"] == pytest.approx(2 * found["arms"]["b"]["clicks"]["control"])
    for gained in (segments["new"], segments["surface"]["<welcome>"], segments["context.new"]["0"]):
        assert 0 < gained["b"]["clicks"]["low"] < 1 < gained["b"]["clicks"]["high"]
    assert segments["new"]["b"]["users_who_click"]["low"] > 0.3
    for same in (segments["returning"]["b"]["clicks"], segments["context.new"]["1"]["b"]["clicks"]):
        assert same["low"] < 0 < same["high"]
    assert segments["surface"].keys() == {"<welcome>", "home"}
    assert found["arms"]["b"]["users_who_visit"]["reason"].startswith("It is constant")
    assert found["arms"]["b"]["days_with_a_visit"]["control"] == pytest.approx(2 / 3 * len(IDS) / found["users"])
    assert found["warnings"] == ["There are no impressions on 2026-03-04, so no visits count there."]
    assert "surface = &lt;welcome&gt;" in Path(found["report"]).read_text()


def test_the_log_is_read_once(site, monkeypatch):
    write(site, clicks_of(habits(3)).assign(tab="home"))
    serve(site.configure(context={"surface": "tab"}), 2)

    def with_the_log_gone(*arguments):
        shutil.rmtree(site.clicks)
        return sum_by_day(*arguments)

    monkeypatch.setattr("pipeline.experiments.measure.sum_by_day", with_the_log_gone)
    assert report(site, 3, "--json").json["segments"]["surface"]["home"]["b"]["clicks"]["control"] == pytest.approx(
        2, rel=0.1
    )


def test_all_that_is_missing_gets_a_sentence_and_keeps_its_row(site):
    counts = habits(6)[:40]
    counts[:, [0, 1, 3]] = 0
    write(site, clicks_of(counts).drop(columns="duration"))
    site.configure(impressions={"path": "nowhere"}, context={"surface": "tab"})
    assert report(site, 6, "--if-running").err == "No experiment is running.\n"
    serve(site, 3)
    assert report(site, 2).code == 2
    assert report(site, 2, "--if-running").code == 0

    printed = report(site, 6).out
    assert printed.startswith("Cannot tell about b by clicks (too few users")
    for sentence in (
        "The log has no clicks on 2026-03-04",
        "every user counts as new",
        "There are no visits",
        "There are no segments by context",
        "No metric or guards were stored at its start",
    ):
        assert sentence in printed
    assert all(f"b     {metric} " in printed for metric in ("seconds", "users who click", "users who visit"))
    assert "too few users" in site.cli("experiment", "size", "--lift", 5, "--through", march(6)).err


def test_size_gives_what_the_benchmarks_sums_give(site, monkeypatch):
    counts = habits(8)
    write(site, clicks_of(counts, np.nan))
    monkeypatch.setattr("benchmarks.trials.points", lambda *_, seed: np.array([point_of("size", one) for one in IDS]))
    expected = sizing(Users(counts, 0 * counts), Criteria())

    def size(*options):
        return site.cli("experiment", "size", "--through", march(8), *options)

    found = size("--lift", 15, "--json").json
    assert found["days"] == expected.days_for(0.15)
    assert found["percent"] == pytest.approx(100 * expected.share_for(0.15, found["days"]))
    assert found["users"] == pytest.approx(found["percent"] / 100 * counts.any(axis=1).sum(), abs=1)
    assert expected.days_for(0.005) is None
    assert expected.users_for(0.005, 28) == pytest.approx(4 * expected.users_for(0.01, 28), rel=0.02)
    assert "No click has a duration" in size("--lift", 15, "--metric", "seconds").err
    assert "--lift is a gain in percent" in size("--lift", 0).err
