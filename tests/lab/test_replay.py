import json
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from pipeline.evaluation.baselines import Frequencies
from pipeline.lab.impressions.log import ImpressionLog, Tables
from pipeline.lab.replay import Replay
from pipeline.models.bundle import Bundle
from pipeline.quota.policy import Policy
from pipeline.quota.settings import Modality, QuotaSettings
from pipeline.scoring.bundles import add_bundle
from tests.support.news import write_news
from tests.support.site import march, random_bundle

DAY = 86_400_000


def test_pages_match_a_list_worked_by_hand():
    kinds = {"ad": "ad", "p1": "post", "p2": "post", "v1": "video", "v2": "video"}
    items = pd.DataFrame({"item_id": list(kinds), "modality": list(kinds.values()), "text": "", "published": 0})
    # Yesterday the user clicked on a post. Today's click on a video comes too late to count.
    rows = [("p1", DAY - 1, True), *((item, DAY + 5, item in ("p2", "v2")) for item in kinds)]
    shown = pd.DataFrame(rows, columns=["item_id", "time", "clicked"]).assign(user_id="u", list_id=None, duration=1.0)
    log, tokens = ImpressionLog(Tables(shown, items), ZoneInfo("UTC")), ["ad", "post", "video"]
    policy = Policy(tokens, {token: Modality(slot=token.replace("ad", "")) for token in tokens}, QuotaSettings())
    replay = Replay(log, np.array([0, 1, 1, 2, 2]), policy, page_size=2, lookback_days=9)
    lists = replay.with_a_choice(np.arange(2))
    shares = replay.shares(lists, Frequencies(3), tokens)
    assert lists.tolist() == [1]
    assert shares.round(2).tolist() == [[1, 0]]

    scores = np.array([9.0, 1, 2, 4, 3])[log.item[log.rows_of(lists)]]
    found = replay.results(lists, scores, {"posts": shares, "even": np.array([[0.5, 0.5]])})["policies"]
    second = 1 / np.log2(3)
    expected = {  # the pages are v1 v2, p2 p1 and v1 p2
        "none": [1, second / (1 + second), 0.5, 0],
        "posts": [1, 1 / (1 + second), 0.5, 1],
        "even": [1, second / (1 + second), 0, 1],
    }
    for name, figures in expected.items():
        assert [found[name][key] for key in ("clicks", "ndcg", "calibration", "pages_changed")] == pytest.approx(
            figures
        )
    assert found["even"]["exposure"]["versus_none"]["post"]["difference"] == 0.5


def test_from_mind_files_to_the_replay_report(bare_site):
    site = bare_site.configure(lab={"format": "mind", "page_size": 3}, training={"max_epochs": 1})
    write_news(site.clicks, users=100)
    days = ("--from", march(6), "--to", march(6))
    assert list(site.cli("lab", "ranker", "evaluate", *days, "--json").json["rankers"]) == ["popularity"]
    assert site.cli("lab", "replay", *days, "--ranker", "nrms").code == 2
    assert site.cli("lab", "ranker", "train", "--through", march(5)).code == 0
    assert "would flatter it" in site.cli("lab", "ranker", "evaluate", "--from", march(5), "--to", march(6)).err
    assert "recall@50" in site.cli("lab", "ranker", "evaluate", *days).out

    result = site.cli("lab", "replay", *days, "--ranker", "popularity", "--output", site.folder / "out")
    assert result.code == 0, result.err
    figures = json.loads((site.folder / "out/report.json").read_text())
    assert list(figures["rankers"]) == ["popularity", "nrms", "tcar", "sdm"]
    assert figures["slots"] == ["news", "sports", "video"]
    clicks = {name: found["versus_none"]["clicks"] for name, found in figures["policies"].items()}
    assert min(clicks["statistical"]["low"], clicks["hstu"]["low"]) > max(clicks["fixed"]["difference"], 0)
    assert "Slot exposure" in (site.folder / "out/report.html").read_text()


@pytest.mark.slow
def test_the_kuairand_example_reads_the_real_log(site, real_logs, monkeypatch):
    site.config = Path(__file__).parents[2] / "examples/kuairand.toml"
    monkeypatch.setenv("FEEDQUOTA_WORKDIR", str(site.folder / "var"))
    monkeypatch.setenv("FEEDQUOTA_CLICKS__PATH", str(real_logs / "kuairand"))
    figures = site.cli("lab", "ranker", "evaluate", "--from", "2022-05-08", "--to", "2022-05-08", "--json").json
    log = pd.read_csv(next(real_logs.glob("kuairand/log_standard*")))
    days = pd.to_datetime(log.time_ms, unit="ms", utc=True).dt.tz_convert("Asia/Shanghai").dt.strftime("%F")
    labels = log[days == "2022-05-08"].groupby(["user_id", "video_id"]).is_click.max().groupby("user_id").nunique()
    assert figures["lists"] == sum(labels == 2)
    assert figures["lists_skipped"] == sum(labels == 1)


def test_a_replay_takes_a_counts_bundle_and_a_teams_own_shares(site):
    site.configure(lab={"format": "mind", "page_size": 3})
    write_news(site.clicks, users=40)
    kinds = sorted(set(pd.read_csv(next(site.clicks.rglob("news.tsv")), sep="\t", header=None, quoting=3)[1]))
    facts = random_bundle(kinds).facts
    site.configure(modalities={kind: kind for kind in kinds})
    add_bundle(site.feed, Bundle(replace(facts, kind="counts", kept={"counts": 0}), {}))
    users = pd.read_csv(next(site.clicks.rglob("behaviors.tsv")), sep="\t", header=None)[1].unique()
    own = pd.DataFrame({"user_id": users} | {kind: float(kind == kinds[0]) for kind in kinds})
    own.to_csv(site.folder / "own.csv", index=False)
    days = ("--from", march(6), "--to", march(6))
    figures = site.cli("lab", "replay", *days, "--shares", site.folder / "own.csv", "--json").json
    exposure = {name: found["exposure"][kinds[0]] for name, found in figures["policies"].items()}
    assert list(exposure) == ["none", "fixed", "statistical", "counts", "existing"]
    assert exposure["existing"] > exposure["counts"]
    assert figures["existing_coverage"] == 1
