import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.evaluation import evaluate as job
from pipeline.evaluation.trial import run_trial
from tests.support.site import march
from tests.support.training import train_briefly

HEADER = "user_id,event_time,modality\n"


def test_figures_match_a_log_worked_by_hand(site):
    site.configure(modalities={"a": "a", "<b>$^$": "<b>$^$", "ad": ""}).add_model()
    clicks = {"one": ["1a", "1a", "1a", "1b", "2a", "2b"], "two": ["1b", "2b", "3ad"], "new": ["2a"], "gone": ["1a"]}
    rows = [
        f"{user},2026-03-0{click[0]} 10:0{minute},{click[1:].replace('b', '<b>$^$')}\n"
        for user, own in clicks.items()
        for minute, click in enumerate(own)
    ]
    site.write("log.csv", HEADER + "".join(rows))
    (site.folder / "old.csv").write_text("User ID;day;a;<b>$^$\none;2026-03-02;2;2\none;2026-03-03;1;0\n")
    figures = site.cli(
        "evaluate", "--from", march(2), "--to", march(3), "--shares", site.folder / "old.csv", "--rollout", "--json"
    ).json

    assert figures["cases"] == 2
    assert figures["users"] == 2
    assert figures["existing_coverage"] == 0.5
    assert figures["new_users_judged_apart"] == figures["groups"]["new"]["users"] == 1
    assert set(figures["predictors"]) == {
        *("current", "day", "next_click", "rollout_greedy", "rollout_sampled"),
        *("statistical", "frequencies", "population", "existing"),
    }
    # "one" is predicted 3:1 and clicks 1:1. "two" is predicted exactly. Neither's last click is their commonest.
    found = figures["predictors"]["frequencies"]
    assert [found[metric] for metric in ("cosine", "log_loss", "served_distance", "hit_rate")] == pytest.approx(
        [(0.894427 + 1) / 2, 0.836988 / 2, 0.3 / 2, 0], abs=1e-6
    )
    assert found["by_length"]["1-9"]["cases"] == 2
    assert found["by_length"]["150+"]["cosine"] is None
    assert figures["predictors"]["existing"]["cosine"] == pytest.approx((1 + 0.707107) / 2)
    paired = found["versus_statistical"]["cosine"]
    assert paired["difference"] == pytest.approx(found["cosine"] - figures["predictors"]["statistical"]["cosine"])

    on_the_covered_case = figures["current_vs_existing"]["log_loss"]  # where the existing shares are exact
    assert on_the_covered_case["low"] == pytest.approx(on_the_covered_case["difference"])
    assert on_the_covered_case["low"] > 0

    page = Path(figures["report"]).read_text()
    assert [source[:10] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image"] * 3

    refused = site.cli("evaluate", "--from", "2026-01-31", "--to", march(3))
    assert refused.code == 2
    assert "trained and tuned on days through 2026-01-31" in refused.err


def test_past_days_keep_their_own_rules_and_a_predictor_stands_once(site):
    site.configure(model={"kind": "statistical"}, quota={"floors": {"post": 10}}).simulate(days=3).add_model()
    assert site.cli("run", "--day", march(1)).code == 0
    live = site.workdir.ledger.last_live()
    shutil.rmtree(site.folder / "var/served/swaps")
    site.workdir.ledger.record_swap(live.changed(live_since=pd.Timestamp("2026-03-03").value // 1000))
    site.configure(quota={"floors": None, "page_size": 1000})
    command = ["evaluate", "--to", march(3), "--mix", "post=3, video=0"]

    figures = site.cli(*command, "--from", march(3), "--json").json
    assert len({found["served_distance"] for found in figures["predictors"].values()}) == 1
    fixed = figures["predictors"]["fixed_mix"]
    assert fixed["log_loss"] == pytest.approx(fixed["served_distance"] * np.log(10_000))

    shown = site.cli(*command, "--from", march(2)).out
    assert re.findall(r"^(current.*?|statistical)  +0", shown, re.MULTILINE) == ["current = statistical"]
    assert re.search(r"03-02 +today's config.* 1000 .*\n.*03-03 +as they were live +10 +post 10", shown)
    assert '"story" is not a slot' in site.cli("evaluate", "--from", march(3), "--to", march(3), "--mix", "story=1").err


def test_clicks_on_and_after_a_day_change_no_prediction_for_it(site, monkeypatch):
    train_briefly(monkeypatch)
    trials = []
    monkeypatch.setattr(job, "run_trial", lambda *arguments: trials.append(run_trial(*arguments)) or trials[-1])
    site.configure(training={"max_epochs": 1}).simulate(days=5)
    other = site.twin("other").configure(clicks={"path": "clicks"})
    shutil.copytree(site.clicks, other.clicks)
    shutil.rmtree(other.clicks / "dt=2026-03-05")
    file = other.clicks / "dt=2026-03-04/part-0.parquet"
    pd.read_parquet(file).assign(modality="post", duration=1.0)[::2].to_parquet(file)

    bundles, served = set(), []
    for each in (site, other):
        bundles.add(each.cli("train", "--through", march(3), "--json").json["id"])
        served.append(each.quotas(each.cli("run", "--day", march(3), "--json").json["version"]))
        assert each.cli("evaluate", "--from", march(4), "--to", march(5)).code == 0
    assert len(bundles) == 1
    assert served[0] == served[1]
    whole, changed = trials
    on_the_day = (whole.day == whole.day.min()) & np.isin(whole.user_id, changed.user_id)
    assert on_the_day.sum() > 20
    for name, shares in whole.predicted.items():
        np.testing.assert_allclose(
            shares[on_the_day], changed.predicted[name][np.isin(changed.user_id, whole.user_id)], atol=1e-6
        )
    # What is evaluated is what the round of the night before served.
    expected = np.array([served[0][user]["shares"] for user in whole.user_id[on_the_day]]) / 10_000
    np.testing.assert_allclose(whole.predicted["current"][on_the_day], expected, atol=1.1e-4)
