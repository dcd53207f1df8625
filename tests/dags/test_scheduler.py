import os
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from datetime import timedelta
from zoneinfo import ZoneInfo

from pipeline.cutoff import yesterday
from pipeline.simulation.clicks import write_clicks
from tests.support.servers import free_port, wait_until

ZONE = ZoneInfo("Asia/Shanghai")


@contextmanager
def running(airflow, site):
    port = free_port()
    environment = airflow.environment | {
        "FEEDQUOTA_CONFIG": str(site.config),
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "AIRFLOW__API_AUTH__JWT_SECRET": "only-for-this-test" * 4,
        "AIRFLOW__CORE__PARALLELISM": "2",
    }
    commands = [
        ["api-server", "--apps", "execution", "--host", "127.0.0.1", "--port", str(port)],
        ["scheduler", "--skip-serve-logs"],
    ]
    with (airflow.home / "services.log").open("w") as log:
        options = {"env": environment, "stdout": log, "stderr": log, "start_new_session": True}
        services = [subprocess.Popen(["airflow", *command], **options) for command in commands]
    try:
        yield
    finally:
        for service in services:
            os.killpg(service.pid, signal.SIGKILL)
            service.wait()


def test_a_scheduler_gives_scheduled_manual_and_backfill_runs_their_days(airflow, site):
    days = [yesterday(ZONE) - timedelta(days=back) for back in (2, 1, 0)]
    write_clicks(site.clicks, 100, days, ZONE)
    site.configure(timezone=ZONE.key, clicks={"delay": 0}, airflow={"retry_delay": 2}).add_model()
    site.configure(model={"kernels": "portable"})
    # Built beforehand, so that the tasks find their work done and start Spark less often.
    versions = [site.build(day).ref for day in days]

    def finished_runs():
        with closing(sqlite3.connect(airflow.home / "airflow.db", timeout=30)) as database:
            return database.execute(
                "SELECT run_type, state, "
                "(SELECT value FROM xcom WHERE dag_run_id = dag_run.id AND task_id = 'publish') "
                "FROM dag_run WHERE dag_id = 'feedquota_daily' AND state IN ('success', 'failed')"
            ).fetchall()

    def command(line, *more):
        airflow.run("airflow", *line.split(), *more, site=site)

    command("dags reserialize")
    command("dags unpause feedquota_daily")
    # Before the scheduler starts: on SQLite, a command that writes beside it can fail.
    command("dags trigger feedquota_daily --conf", f'{{"day": "{days[1]}"}}')
    start = f"{days[0]}T00:00+08:00"
    command(f"backfill create --dag-id feedquota_daily --from-date {start} --to-date {start}")
    with running(airflow, site):
        wait_until(lambda: len(finished_runs()) == 3, seconds=400)
    assert {kind: (state, version) for kind, state, version in finished_runs()} == {
        kind: ("success", f'"{version.removeprefix("quotas/")}"')
        for kind, version in zip(["backfill", "manual", "scheduled"], versions, strict=True)
    }
    assert site.cli("status", "--json").json["day"] == str(days[-1])
