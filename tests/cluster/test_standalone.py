import os
import signal
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest

from pipeline import shipped
from tests.support.servers import free_port, wait_until
from tests.support.site import march

pytestmark = pytest.mark.usefixtures("s3_jars")  # for the modules that share this one's Spark

SPARK_HOME = Path(pyspark.__file__).parent


@pytest.fixture
def master(tmp_path):
    """A standalone master with two workers of one core, which keep their applications under tmp_path/worker*."""
    port, log = free_port(), tmp_path / "cluster.log"
    url = f"spark://127.0.0.1:{port}"
    (tmp_path / "spark.conf").write_text("spark.master.rest.enabled false\n")
    environment = os.environ | {"SPARK_HOME": str(SPARK_HOME), "SPARK_LOCAL_IP": "127.0.0.1"}
    common = ["--host", "127.0.0.1", "--webui-port", "0", "--properties-file", tmp_path / "spark.conf"]
    daemons = [["org.apache.spark.deploy.master.Master", *common, "--port", str(port)]]
    for name in ("worker1", "worker2"):
        daemons.append(
            ["org.apache.spark.deploy.worker.Worker", *common, "-c", "1", "-m", "1g", "-d", tmp_path / name, url]
        )
    with log.open("w") as output:
        options = {"env": environment, "stdout": output, "stderr": output, "start_new_session": True}
        processes = [subprocess.Popen([SPARK_HOME / "bin/spark-class", *daemon], **options) for daemon in daemons]
    try:
        wait_until(lambda: log.read_text().count("Registering worker") >= 2, seconds=120)
        yield url
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_the_dag_launches_a_round_on_a_standalone_cluster_through_spark_submit(airflow, site, master, tmp_path):
    conf = {"pyspark.python": sys.executable, "sql.shuffle.partitions": 2, "ui.enabled": "false"}
    conf |= {"scheduler.minRegisteredResourcesRatio": 1, "cores.max": 2}
    launcher = ["spark-submit", "--master", master, *(f"--conf=spark.{key}={value}" for key, value in conf.items())]
    site.configure(airflow={"launcher": launcher, "retry_delay": 0}).simulate(days=1).add_model()
    airflow.environment |= {"SPARK_LOCAL_IP": "127.0.0.1"}
    assert airflow.run_dag(site, "feedquota_daily", day="2026-03-01")[0] == "success"

    local = site.twin("local")
    version = local.cli("run", "--day", march(1), "--json").json["version"]
    assert site.cli("verify", "--json").json["version"] == version
    assert site.quotas(version) == local.quotas(version)
    for worker in ("worker1", "worker2"):
        assert any("Finished task" in log.read_text() for log in (tmp_path / worker).glob("app-*/*/stderr"))


@pytest.mark.parametrize("setting", ["workdir", "clicks.path"])
def test_a_local_folder_that_the_executors_do_not_share_is_refused(bare_site, master, setting):
    # Each process finds this in its own working folder, as each machine would on its own disk.
    unshared = (
        {"workdir": "/proc/self/cwd/var"} if setting == "workdir" else {"clicks": {"path": "/proc/self/cwd/clicks"}}
    )
    conf = {"spark.pyspark.python": sys.executable, "spark.sql.shuffle.partitions": 2, "spark.ui.enabled": False}
    bare_site.configure(spark={"master": master, "conf": conf}, **unshared).simulate(days=1)
    command = [sys.executable, shipped.ENTRY_SCRIPT, "stage", "sequences", "--day", str(march(1))]
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    done = subprocess.run(command, cwd=bare_site.folder, env=environment, capture_output=True, text=True)
    assert f"{setting} is /proc/self/cwd/" in done.stderr, done.stdout + done.stderr
    assert done.returncode == 2
    assert not list(bare_site.folder.glob("var/sequences/*"))
