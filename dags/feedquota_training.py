"""### Weekly training

Trains a challenger on all but the last `training.test_days`, and compares it on those with the current bundle and the
statistical predictor. With `training.auto_promote` on, a challenger that is no worse than either becomes the current
bundle from the next round. The task's log gives the verdict and the path of the HTML report.

**If it fails,** serving is not affected. A retry resumes from the last finished epoch.
To undo a promotion: `feedquota models promote ID` with the earlier bundle.
"""

from typing import Any

import pendulum
from airflow.sdk import CronTriggerTimetable, Param, dag, task

from pipeline.config import load_settings
from pipeline.scheduling import day_of_run, feedquota, task_defaults

settings = load_settings()


@dag(
    # Mondays at noon, by when Sunday's clicks have long arrived.
    schedule=CronTriggerTimetable("0 12 * * 1", timezone=settings.timezone.key),
    start_date=pendulum.datetime(2000, 1, 1, tz=settings.timezone.key),
    catchup=False,
    max_active_runs=1,
    default_args=task_defaults(settings),
    params={"day": Param(None, type=["null", "string"], format="date", description="The last day to judge on.")},
    doc_md=__doc__,
    tags=["feedquota"],
)
def feedquota_training() -> None:
    @task(execution_timeout=settings.airflow.training_timeout)
    def challenge(**context: Any) -> str:
        return feedquota("models", "challenge", "--day", str(day_of_run(settings, context)))

    challenge()


feedquota_training()
