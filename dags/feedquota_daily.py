"""### The daily round

Waits for a day's clicks, scores every user and makes their quotas live in Redis. A scheduled run takes the day that
just ended in the config's time zone. To run another day, trigger the DAG with `day`.

**If a task fails,** the mixing service still has the last good quotas. The last line of the task's log names the cause
and the way out. Fix that and clear the task: finished work is skipped. A `publish` that fails without retries was
refused by a check or a hold. If the drift is real, trigger the DAG with `day` and `allow_drift`.
"""

from typing import Any

import pendulum
from airflow.sdk import CronDataIntervalTimetable, Param, PokeReturnValue, dag, task

from pipeline.config import load_settings
from pipeline.scheduling import clicks_are_ready, day_of_run, feedquota, later_stages, switches, task_defaults

settings = load_settings()


@dag(
    # A run's interval is its day, so the dates of a backfill are the days that it builds.
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone=settings.timezone.key),
    start_date=pendulum.datetime(2000, 1, 1, tz=settings.timezone.key),
    catchup=False,
    max_active_runs=2,  # a day whose clicks never come must not block the next
    default_args=task_defaults(settings),
    params={
        "day": Param(None, type=["null", "string"], format="date", description="By default, the day that just ended."),
        "allow_empty_day": Param(False, type="boolean", description="Go on if the day has no clicks."),
        "allow_drift": Param(
            False, type="boolean", description="Publish even if the volume or the shares have drifted."
        ),
    },
    doc_md=__doc__,
    tags=["feedquota"],
)
def feedquota_daily() -> None:
    @task.sensor(mode="reschedule", poke_interval=60, timeout=settings.airflow.wait_timeout.total_seconds())
    def wait_for_clicks(**context: Any) -> PokeReturnValue:
        day = day_of_run(settings, context)
        return PokeReturnValue(is_done=clicks_are_ready(settings, day), xcom_value=str(day))

    @task
    def sequences(day: Any, **context: Any) -> str:
        return feedquota("stage", "sequences", "--day", day, *switches(context["params"], "allow_empty_day"))

    later_stages(sequences(wait_for_clicks()))


feedquota_daily()
