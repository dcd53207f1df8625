"""### Rolling refresh

Starts a round as soon as the last one has ended, but no more often than `airflow.min_interval`. Each round uses the
clicks up to now less `clicks.delay`, and scores only the users whose sequence changed. It is safe beside the daily DAG
and hand-run commands: the round with the latest cutoff wins.

**If a task fails,** the mixing service still has the last good quotas, and the next round tries again by itself.
A `publish` that fails without retries was refused by a check or a hold: its log says which, and what to do.
"""

from datetime import UTC, datetime
from typing import Any

import pendulum
from airflow.sdk import dag, task

from pipeline.config import load_settings
from pipeline.scheduling import feedquota, later_stages, task_defaults

settings = load_settings()


@dag(
    schedule="@continuous",
    start_date=pendulum.datetime(2000, 1, 1),
    catchup=False,
    max_active_runs=1,
    default_args=task_defaults(settings),
    doc_md=__doc__,
    tags=["feedquota"],
)
def feedquota_rolling() -> None:
    @task
    def sequences() -> str:
        return feedquota("stage", "sequences", "--cutoff", "now")

    # Beside the round, not after it: it paces failed rounds too, and cannot hide a failure.
    @task.sensor(mode="reschedule", poke_interval=30)
    def keep_min_interval(**context: Any) -> bool:
        return datetime.now(UTC) - context["dag_run"].start_date >= settings.airflow.min_interval

    later_stages(sequences())
    keep_min_interval()


feedquota_rolling()
