"""### DRN's daily update (experimental)

Only for `quota.policy = "drn"`. Once a round with the day's clicks is live, this settles the day's duel (the minor
update), replays the stored transitions (the major update), and publishes the new network beside a new perturbation.

**If it fails,** the last network goes on serving. A failure without retries was a refusal by a check or a hold.
To go back at once: `feedquota rollback`. To turn DRN off: remove `quota.policy`, then `feedquota experiment stop`.
"""

from pathlib import Path
from typing import Any

from airflow.sdk import CronDataIntervalTimetable, Param, PokeReturnValue, dag, task

from pipeline.config import Settings
from pipeline.scheduling import dag_options, day_of_run, feedquota, feeds, round_is_live, switches


def define(config: Path | None, settings: Settings) -> None:
    @dag(
        **dag_options(settings, "drn"),
        schedule=CronDataIntervalTimetable("0 0 * * *", timezone=settings.timezone.key),
        max_active_runs=1,
        is_paused_upon_creation=True,
        params={
            "day": Param(None, type=["null", "string"], format="date", description="The day to learn from."),
            "allow_drift": Param(False, type="boolean", description="Publish even if the shares have drifted."),
        },
        doc_md=__doc__,
    )
    def drn() -> None:
        @task.sensor(mode="reschedule", poke_interval=60, timeout=settings.airflow.wait_timeout.total_seconds())
        def wait_for_round(**context: Any) -> PokeReturnValue:
            day = day_of_run(settings, context)
            return PokeReturnValue(is_done=round_is_live(settings, day), xcom_value=str(day))

        @task
        def update(day: Any, **context: Any) -> str:
            flags = switches(context["params"], "allow_drift")
            return feedquota("lab", "drn", "update", "--day", day, *flags, config=config)

        update(wait_for_round())

    drn()


for config, settings in feeds().items():
    define(config, settings)
