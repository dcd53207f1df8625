"""### DRN's daily update (experimental)

Only for `quota.policy = "drn"`. Once a round with the day's clicks is live, this settles the day's duel (the minor
update), replays the stored transitions (the major update), and publishes the new network beside a new perturbation.

**If it fails,** the last network goes on serving. A failure without retries was a refusal by a check or a hold.
To go back at once: `feedquota rollback`. To turn DRN off: remove `quota.policy`, then `feedquota experiment stop`.
"""

from typing import Any

import pendulum
from airflow.sdk import CronDataIntervalTimetable, Param, PokeReturnValue, dag, task

from pipeline.config import load_settings
from pipeline.scheduling import day_of_run, feedquota, round_is_live, switches, task_defaults

settings = load_settings()


@dag(
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone=settings.timezone.key),
    start_date=pendulum.datetime(2000, 1, 1, tz=settings.timezone.key),
    catchup=False,
    max_active_runs=1,
    is_paused_upon_creation=True,
    default_args=task_defaults(settings),
    params={
        "day": Param(None, type=["null", "string"], format="date", description="The day to learn from."),
        "allow_drift": Param(False, type="boolean", description="Publish even if the shares have drifted."),
    },
    doc_md=__doc__,
    tags=["feedquota"],
)
def feedquota_drn() -> None:
    @task.sensor(mode="reschedule", poke_interval=60, timeout=settings.airflow.wait_timeout.total_seconds())
    def wait_for_round(**context: Any) -> PokeReturnValue:
        day = day_of_run(settings, context)
        return PokeReturnValue(is_done=round_is_live(settings, day), xcom_value=str(day))

    @task
    def update(day: Any, **context: Any) -> str:
        return feedquota("lab", "drn", "update", "--day", day, *switches(context["params"], "allow_drift"))

    update(wait_for_round())


feedquota_drn()
