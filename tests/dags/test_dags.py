import sys
import time
from pathlib import Path

import pytest

from pipeline.cli.launcher import launch
from pipeline.errors import FeedquotaError, InputError
from pipeline.lab.drn.adjuster import Note
from pipeline.operations.readiness import clicks_are_ready
from pipeline.workdir.pointer import Hold
from tests.support.site import march
from tests.support.versions import publish_days, served


def test_the_daily_dag_runs_to_success_and_leaves_quotas_in_redis(airflow, bare_site):
    site = bare_site.configure(clicks={"ready_marker": "clicks/dt={day}/_SUCCESS"}, airflow={"retry_delay": 0})
    site.simulate(days=2).add_model()
    assert not clicks_are_ready(site.settings, march(2))
    site.write("dt=2026-03-02/_SUCCESS", "")
    state, tasks = airflow.run_dag(site, "feedquota_daily", day="2026-03-02")
    assert (state, set(tasks)) == ("success", {"wait_for_clicks", "sequences", "scores", "quotas", "publish"})
    status = site.cli("status", "--json").json
    assert status["day"] == "2026-03-02"
    assert site.cli("get", next(iter(site.quotas(status["version"]))), "--json").json["source"] == "model"


def test_a_launcher_hands_back_the_stages_own_error_and_a_silent_one_is_noticed(bare_site):
    for launcher in ([sys.executable], [str(Path(sys.executable).with_name("feedquota"))]):
        with pytest.raises(InputError, match="names no finished quotas"):
            launch(bare_site.configure(airflow={"launcher": launcher}).feed, "stage", "publish", "x; y")
    with pytest.raises(FeedquotaError, match="left no reply"):
        launch(bare_site.configure(airflow={"launcher": ["true"]}).feed, "stage", "publish", "x")


def test_the_rolling_dag_does_not_retry_a_refusal(airflow, site):
    site.configure(airflow={"retry_delay": 0, "min_interval": 0}).add_model()
    site.write("log.csv", f"user_id,event_time,modality\nu,{int(time.time()) - 600},video")
    site.workdir.ledger.set_hold(Hold(by="on-call", reason="testing", since="2026-03-01T00:00:00Z", version=None))
    state, tasks = airflow.run_dag(site, "feedquota_rolling")
    assert (state, tasks["quotas"], tasks["publish"]) == ("failed", ["success", 1], ["failed", 1])
    assert tasks["keep_min_interval"][0] == "success"
    assert "on hold" in site.workdir.reports.last().error


def test_the_training_dag_keeps_the_last_days_from_its_challenger_and_promotes_it(airflow, bare_site):
    site = bare_site.configure(model={"kind": "statistical"}, training={"test_days": 2, "auto_promote": True})
    site.configure(airflow={"retry_delay": 0}).simulate(days=7, users=400).add_model()
    assert airflow.run_dag(site, "feedquota_training", day="2026-03-07")[0] == "success"
    assert site.workdir.bundles.current_id().startswith("20260305-")


def test_the_drn_dag_publishes_a_network_and_its_perturbation(airflow, site):
    site.configure(airflow={"retry_delay": 0}, quota={"policy": "drn"}).simulate(days=1).add_model()
    assert site.cli("run", "--day", march(1)).code == 0
    assert airflow.run_dag(site, "feedquota_drn", day="2026-03-01")[0] == "success"
    network, arms = site.workdir.lab("drn").current_id(), site.workdir.ledger.last_live().arms
    assert network.startswith("20260301-")
    assert [(note.network, note.explore) for note in map(Note.of, arms)] == [(network, False), (network, True)]


def test_the_erase_dag_takes_ids_and_a_file_and_no_id_passes_for_a_flag(airflow, bare_site, server):
    users = ["--dry-run", "42", "in a file", "stays"]
    publish_days(bare_site.configure(airflow={"retry_delay": 0}), [1], users=users)
    file = str(bare_site.write("ids.txt", "in a file"))
    assert airflow.run_dag(bare_site, "feedquota_erase", users=["--dry-run", 42], file=file)[0] == "success"
    assert list(served(server.url, users)) == ["stays"]
