"""### Erase users

Trigger it with `users`, or with a `file` of ids that the workers can read. It removes them from Redis and the workdir,
and their clicks so far are never used again. It cannot be undone, so try `dry_run` first. Prefer `file`: Airflow keeps
a run's params, and with them the ids. It is safe beside the other DAGs, whose current step starts again.

**If it fails,** clear the task, and it goes on where it stopped. The mixing service is not disturbed.
"""

from typing import Any

import pendulum
from airflow.sdk import Param, dag, task

from pipeline.config import load_settings
from pipeline.scheduling import feedquota, switches, task_defaults

settings = load_settings()


@dag(
    schedule=None,
    start_date=pendulum.datetime(2000, 1, 1),
    max_active_runs=1,
    default_args=task_defaults(settings),
    params={
        "users": Param([], type=["null", "array"], items={"type": ["string", "integer"]}, description="User ids."),
        "file": Param(None, type=["null", "string"], description="One id a line, or CSV with a user_id column."),
        "dry_run": Param(False, type="boolean", description="Only count what would be removed."),
    },
    doc_md=__doc__,
    tags=["feedquota"],
)
def feedquota_erase() -> None:
    @task
    def erase(**context: Any) -> str:
        params = context["params"]
        file = [f"--file={params['file']}"] if params["file"] else []
        # After "--", no id can pass for a flag.
        return feedquota("erase", *file, *switches(params, "dry_run"), "--", *map(str, params["users"] or []))

    erase()


feedquota_erase()
