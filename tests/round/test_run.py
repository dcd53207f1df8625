import json
import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest

from feedquota_client import QuotaReader
from pipeline import shipped
from pipeline.round.round import Round
from tests.support.servers import free_port
from tests.support.site import march


def test_a_round_gives_every_user_a_page_and_reruns_and_failures_leave_it_alone(site, server):
    site.configure(quota={"floors": {"article": 2}, "caps": {"video": 3}}).simulate(days=2).add_model()
    server.client.set("other:key", "kept")
    report = site.cli("run", "--day", march(2), "--json").json
    users = set(pq.read_table(site.clicks)["user_id"].to_pylist())
    assert report["outcome"] == "published"
    assert report["users"] == len(users)
    for quota in QuotaReader.from_url(server.url, deadline=5).get_many(users):
        assert quota.source == "model"
        assert sum(quota.counts.values()) == 10
        assert quota.counts["article"] >= 2
        assert quota.counts["video"] <= 3
    status = site.cli("status", "--json").json
    assert [status[key] for key in ("version", "day", "users", "held")] == [
        report["version"],
        "2026-03-02",
        len(users),
        False,
    ]

    written = set((site.folder / "var").rglob("*.parquet"))
    assert site.cli("run", "--day", march(2), "--json").json["outcome"] == "unchanged"
    assert set((site.folder / "var").rglob("*.parquet")) == written

    empty = site.cli("run", "--day", march(3))
    assert empty.code == 2
    assert "no clicks on 2026-03-03" in empty.err
    assert site.cli("status", "--json").json == status
    assert site.cli("run", "--day", march(3), "--allow-empty-day", "--json").json["outcome"] == "published"
    assert server.client.get("other:key") == "kept"


def test_stages_chain_by_their_references_and_embedded_redis_keeps_what_they_publish(site):
    site.configure(redis={"url": "embedded"}).simulate(days=1).add_model()
    ref = site.cli("stage", "sequences", "--day", march(1)).out.strip()
    assert site.cli("stage", "quotas", ref).code == 2
    for stage in ("scores", "quotas"):
        ref = site.cli("stage", stage, ref).out.strip()
    assert site.cli("stage", "publish", ref).code == 0
    user, row = next(iter(site.quotas(ref).items()))
    quota = site.cli("get", user, "--json").json
    assert list(quota) == ["user_id", "counts", "shares", "source", "reason", "stale", "day", "version", "arm"]
    assert quota["source"] == "model"
    assert list(quota["counts"].values()) == row["counts"]


@pytest.fixture
def own_scores(site):
    site.configure(modalities={"article": "article", "video": "video", "swipe": "video", "ad": ""})
    scores = pd.DataFrame({"user_id": ["007", "7"], "Article": [0.1, 3], "video": [0.5, 1], "swipe": [0.4, 0]})

    def run(change):
        change(scores).to_parquet(site.folder / "scores.parquet")
        return site.cli("run", "--day", march(1), "--scores", site.folder / "scores.parquet")

    return run


@pytest.mark.parametrize(
    "saved", [lambda scores: scores, lambda scores: scores.map(lambda cell: str(cell).replace(".", ","))]
)
def test_a_teams_own_scores_are_published_without_a_bundle_or_clicks(site, own_scores, saved):
    assert own_scores(saved).code == 0
    assert site.cli("get", "007", "--json").json["counts"] == {"article": 1, "video": 9}
    assert site.cli("get", "7", "--count", 4, "--json").json["counts"] == {"article": 3, "video": 1}
    assert site.cli("get", "nobody", "--json").json["shares"] == {"article": 0.425, "video": 0.575}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda scores: scores.drop(columns="swipe"), 'no column "swipe"'),
        (lambda scores: scores.assign(user_id="7"), "appear more than once"),
        (lambda scores: scores.assign(video=[float("nan"), -1]), "2 users have a score that is missing, negative"),
        (lambda scores: scores[:0], "holds no scores"),
    ],
)
def test_bad_scores_are_refused(site, own_scores, change, complaint):
    result = own_scores(change)
    assert result.code == 2
    assert complaint in result.err
    assert site.cli("status", "--json").json["version"] is None


@pytest.mark.parametrize("command", [["run", "--day", "2026-03-01"], ["get", "u"], ["status"]])
def test_an_unreachable_redis_is_one_message_without_the_password(bare_site, command):
    port = free_port()
    result = bare_site.configure(redis={"url": f"redis://me:hunter2@127.0.0.1:{port}"}).cli(*command)
    assert result.code == 1
    assert result.err.startswith(f"Cannot reach Redis at 127.0.0.1:{port}")
    assert "hunter2" not in result.err


def test_a_robot_neither_sinks_the_round_nor_counts_as_drift(site):
    site.configure(model={"kind": "statistical"}).simulate(days=5).add_model()
    assert site.cli("run", "--day", march(4)).code == 0
    robot = site.add_clicks(5, "robot", [("robot", click / 2000, "post") for click in range(25_000)])
    times = pq.ParquetFile(robot).read()["event_time"].cast("int64").to_pylist()
    result = site.cli("run", "--day", march(5), "--json")
    assert "25,000 clicks come from users with over 20,000 a day" in result.err
    assert site.rows(site.artefacts.lineage_of_version(result.json["version"]).sequences)["robot"]["time"] == list(
        times[-210:]
    )


def test_an_endless_user_id_or_count_is_refused(site):
    site.write("log.csv", f"user_id,event_time,modality\n{'x' * 513},2026-03-01 10:00,video\nu,2026-03-01 10:00,post")
    result = site.cli("run", "--day", march(1))
    assert result.code == 2
    assert "more than 512 bytes" in result.err
    assert site.cli("get", "u", "--count", 10**12).code == 2


@pytest.mark.slow
def test_tasks_may_have_a_fraction_of_a_core(bare_site):
    """In a process of its own, since the setting is fixed when Spark starts."""
    site = bare_site.configure(spark={"master": "local[1]", "conf": {"spark.task.cpus": 0.5}})
    site.simulate(days=1, users=50).add_model()
    command = [sys.executable, shipped.ENTRY_SCRIPT, "--config", site.config, "run", "--day", "2026-03-01", "--json"]
    assert json.loads(subprocess.check_output(command))["outcome"] == "published"


def test_a_slow_round_does_not_undo_a_promotion_that_a_later_round_has_served(finished):
    site = finished()
    slow = Round(site.feed)
    assert slow.plan.bundle
    sequences = slow.sequences(site.cutoff(march(2)))
    promoted = site.cli("models", "promote", site.add_model(seed=1), "--json").json["id"]
    assert site.cli("run", "--day", march(2), "--json").json["bundle"] == promoted
    assert slow.publish(slow.quotas(slow.scores(sequences))).outcome == "superseded"
