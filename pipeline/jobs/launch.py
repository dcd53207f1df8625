"""New DAG files import these from pipeline.scheduling."""

from pipeline.operations.readiness import clicks_are_ready, round_is_live

__all__ = ["clicks_are_ready", "round_is_live"]
