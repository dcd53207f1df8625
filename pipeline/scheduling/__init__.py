"""What DAG files import. Only this package and dags/ import Airflow."""

from pipeline.operations.readiness import clicks_are_ready, round_is_live
from pipeline.scheduling.tasks import day_of_run, feedquota, later_stages, switches, task_defaults

__all__ = ["clicks_are_ready", "day_of_run", "feedquota", "later_stages", "round_is_live", "switches", "task_defaults"]
