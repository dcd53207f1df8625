"""### The daily round

Waits for a day's clicks, scores every user and makes their quotas live in Redis. A scheduled run takes the day that
just ended in the config's time zone. With `airflow.asset`, that asset starts the DAG instead, for the latest day that
its events report. To run another day, trigger the DAG with `day`.

**If a task fails,** the mixing service still has the last good quotas. The last line of the task's log names the cause
and the way out. Fix that and clear the task: finished work is skipped. A `publish` that fails without retries was
refused by a check or a hold. If the drift is real, trigger the DAG with `day` and `allow_drift`.

Two tasks come last, and if they fail nothing served changes. `scorecard` says how the quotas that were served on that
day did. `experiment_report` judges the running experiment, if there is one, and sets the metric for its guards.
"""

from pathlib import Path
from typing import Any

from airflow.sdk import CronDataIntervalTimetable, Param, PokeReturnValue, dag, task
from airflow.sdk.exceptions import AirflowSkipException

from pipeline.config import Settings
from pipeline.scheduling import (
    clicks_are_ready,
    dag_options,
    day_of_run,
    feedquota,
    feeds,
    later_stages,
    switches,
    upstream_asset,
)


def define(config: Path | None, settings: Settings) -> None:
    asset = upstream_asset(settings)

    @dag(
        **dag_options(settings, "daily"),
        # A run's interval is its day, so the dates of a backfill are the days that it builds.
        schedule=asset or CronDataIntervalTimetable("0 0 * * *", timezone=settings.timezone.key),
        max_active_runs=2,  # a day whose clicks never come must not block the next
        params={
            "day": Param(
                None, type=["null", "string"], format="date", description="By default, the day that just ended."
            ),
            "allow_empty_day": Param(False, type="boolean", description="Go on if the day has no clicks."),
            "allow_drift": Param(
                False, type="boolean", description="Publish even if the volume or the shares have drifted."
            ),
        },
        doc_md=__doc__,
    )
    def daily() -> None:
        @task.sensor(
            mode="reschedule",
            poke_interval=60,
            timeout=settings.airflow.wait_timeout.total_seconds(),
            inlets=[asset] if asset else [],
        )
        def wait_for_clicks(**context: Any) -> PokeReturnValue:
            day = day_of_run(settings, context)
            return PokeReturnValue(is_done=clicks_are_ready(settings, day), xcom_value=str(day))

        @task
        def sequences(day: Any, **context: Any) -> str:
            flags = switches(context["params"], "allow_empty_day")
            return feedquota("stage", "sequences", "--day", day, *flags, config=config)

        @task
        def scorecard(day: Any) -> str:
            if day is None:
                raise AirflowSkipException("The day's clicks never came.")
            return feedquota("scorecard", "--day", day, "--allow-empty", config=config)

        @task
        def experiment_report(day: Any) -> str:
            if day is None:
                raise AirflowSkipException("The day's clicks never came.")
            return feedquota("experiment", "report", "--to", day, "--if-running", config=config)

        day = wait_for_clicks()
        # As teardowns they run last, however the round ended, and have no say in the run's state.
        (
            later_stages(sequences(day), config=config)
            >> scorecard(day).as_teardown()
            >> experiment_report(day).as_teardown()
        )

    daily()


for config, settings in feeds().items():
    define(config, settings)
