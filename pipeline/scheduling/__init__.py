"""What DAG files import. Only this package and dags/ import Airflow."""

from pipeline.operations.readiness import clicks_are_ready, round_is_live
from pipeline.scheduling.days import day_of_run
from pipeline.scheduling.feeds import check_feeds, feeds
from pipeline.scheduling.options import dag_options, upstream_asset
from pipeline.scheduling.tasks import feedquota, later_stages, switches

__all__ = [
    "check_feeds",
    "clicks_are_ready",
    "dag_options",
    "day_of_run",
    "feedquota",
    "feeds",
    "later_stages",
    "round_is_live",
    "switches",
    "upstream_asset",
]
