"""### Weekly training

Trains a challenger on all but the last `training.test_days`, and compares it on those with the current bundle and the
statistical predictor. With `training.auto_promote` on, the winner of the three serves from the next round. The task's
log gives the verdict and the HTML report's path, and warns if the current bundle loses to the statistical predictor.

**If it fails,** serving is not affected. A retry resumes from the last finished epoch.
To undo a promotion: `feedquota models promote ID` with the earlier bundle.
"""

from pathlib import Path
from typing import Any

from airflow.sdk import CronTriggerTimetable, Param, dag, task

from pipeline.config import Settings
from pipeline.scheduling import dag_options, day_of_run, feedquota, feeds


def define(config: Path | None, settings: Settings) -> None:
    @dag(
        **dag_options(settings, "training"),
        # Mondays at noon, by when Sunday's clicks have long arrived.
        schedule=CronTriggerTimetable("0 12 * * 1", timezone=settings.timezone.key),
        max_active_runs=1,
        params={"day": Param(None, type=["null", "string"], format="date", description="The last day to judge on.")},
        doc_md=__doc__,
    )
    def training() -> None:
        @task(execution_timeout=settings.airflow.training_timeout)
        def challenge(**context: Any) -> str:
            return feedquota("models", "challenge", "--day", str(day_of_run(settings, context)), config=config)

        challenge()

    training()


for config, settings in feeds().items():
    define(config, settings)
