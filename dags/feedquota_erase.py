"""### Erase users

Trigger it with `users`, or with a `file` of ids that the workers can read. It removes them from Redis and the workdir,
and their clicks so far are never used again. It cannot be undone, so try `dry_run` first. Prefer `file`: Airflow keeps
a run's params, and with them the ids. It is safe beside the other DAGs, whose current step starts again.
It erases from one feed only.

**If it fails,** clear the task, and it goes on where it stopped. The mixing service is not disturbed.
"""

from pathlib import Path
from typing import Any

from airflow.sdk import Param, dag, task

from pipeline.config import Settings
from pipeline.scheduling import dag_options, feedquota, feeds, switches


def define(config: Path | None, settings: Settings) -> None:
    @dag(
        **dag_options(settings, "erase"),
        schedule=None,
        max_active_runs=1,
        params={
            "users": Param([], type=["null", "array"], items={"type": ["string", "integer"]}, description="User ids."),
            "file": Param(None, type=["null", "string"], description="One id a line, or CSV with a user_id column."),
            "dry_run": Param(False, type="boolean", description="Only count what would be removed."),
        },
        doc_md=__doc__,
    )
    def erasure() -> None:
        @task
        def erase(**context: Any) -> str:
            params = context["params"]
            file = [f"--file={params['file']}"] if params["file"] else []
            users = ["--", *map(str, params["users"] or [])]  # after "--", no id can pass for a flag
            return feedquota("erase", *file, *switches(params, "dry_run"), *users, config=config)

        erase()

    erasure()


for config, settings in feeds().items():
    define(config, settings)
