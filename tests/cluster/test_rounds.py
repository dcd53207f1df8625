"""The life of a deployment on simulated clicks, with the log and the workdir on S3 or on HDFS."""

import subprocess
import sys

import pandas as pd
import pytest

from pipeline import shipped
from pipeline.workdir.folder import Folder
from tests.cluster.remote import contents, places_holding, served, upload
from tests.support.servers import RedisServer
from tests.support.site import Site, march

pytestmark = pytest.mark.usefixtures("s3_jars")

STEPS = [["run", "--day", march(2)], ["refresh", "--cutoff", "2026-03-03T18:00"], ["rollback"]]


def users_of(site):
    return sorted(set(pd.read_parquet(site.clicks).user_id.astype(str)))


def served_after_each_step(site, url):
    answers = []
    for step in STEPS:
        done = site.cli(*step)
        assert done.code == 0, done.err
        answers.append(served(url, users_of(site)))
    return answers


@pytest.fixture(scope="module")
def on_local_disk(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    server = RedisServer(folder)
    try:
        site = Site(folder / "site", server.url).simulate()
        site.add_model()
        return served_after_each_step(site, server.url)
    finally:
        server.stop()


def test_run_refresh_and_rollback_serve_what_a_local_workdir_serves(on_local_disk, site, server, remote):
    # Both spellings of S3, in one deployment.
    log = upload(site.simulate().clicks, f"{remote}/clicks").replace("s3://", "s3a://")
    site.configure(workdir=f"{remote}/work", clicks={"path": log}).add_model()
    after_run, after_refresh, after_rollback = served_after_each_step(site, server.url)
    assert [after_run, after_refresh, after_rollback] == on_local_disk
    assert len(after_run) > 50
    assert after_rollback == after_run != after_refresh

    server.client.flushall()
    assert site.cli("publish").code == site.cli("verify").code == 0
    assert served(server.url, users_of(site)) == after_run
    # In a process of its own, which also has to end cleanly.
    explain = [sys.executable, shipped.ENTRY_SCRIPT, "--config", site.config, "get", min(after_run), "--explain"]
    assert subprocess.run(explain, capture_output=True).returncode == 0
    assert not (site.folder / "var").exists()


def test_a_model_is_trained_and_served_and_a_user_is_erased(site, server, remote, s3_server):
    workdir, user = f"{remote}/work".replace("s3://", "s3a://"), "somebody-who-left"
    clicks = pd.read_parquet(site.simulate().clicks).drop(columns="dt").astype({"user_id": str})
    clicks["user_id"] = clicks.user_id.replace(clicks.user_id.mode()[0], user)
    Folder(remote).write("log/clicks.parquet", clicks.to_parquet())
    site.configure(workdir=workdir, clicks={"path": f"{remote}/log"}, training={"max_epochs": 2})

    bundle = site.cli("train", "--through", march(3), "--json").json["id"]
    assert site.cli("run", "--day", march(3), "--json").json["bundle"] == bundle
    assert not [name for name in contents(workdir) if name.startswith("checkpoints/") or "_temporary" in name]
    before = served(server.url, list(set(clicks.user_id)))
    assert user in before
    assert len(places_holding(user, workdir)) == 3

    Folder(remote).write("requests.csv", f"user_id\n{user}\n".encode())
    assert site.cli("erase", "--file", f"{remote}/requests.csv", "--json").json["users_found"] == 1
    assert places_holding(user, workdir) == []
    assert served(server.url, list(before)) == {other: quota for other, quota in before.items() if other != user}
    assert site.cli("verify").code == 0
    assert places_holding(s3_server.secret, workdir) == []
