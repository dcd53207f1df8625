"""How a task runs a command, and the tasks that the DAGs share."""

from datetime import date
from typing import Any

from airflow.sdk import task
from airflow.sdk.exceptions import AirflowFailException

from pipeline.cli.common import Invocation
from pipeline.cli.launcher import launch
from pipeline.cli.main import app
from pipeline.config import Settings
from pipeline.cutoff import yesterday
from pipeline.errors import Refused


def task_defaults(settings: Settings) -> dict[str, Any]:
    chosen = settings.airflow
    return {
        "owner": chosen.owner,
        "retries": chosen.retries,
        "retry_delay": chosen.retry_delay,
        "execution_timeout": chosen.stage_timeout,
    }


def day_of_run(settings: Settings, context: dict[str, Any]) -> date:
    """The `day` param, or else the day that had just ended when the run was due."""
    if day := context["params"].get("day"):
        return date.fromisoformat(day)
    # A manual run may have no interval. A backfill's run_after is the time it was asked for, so it comes second.
    return yesterday(settings.timezone, context.get("data_interval_end") or context["dag_run"].run_after)


def feedquota(*arguments: str) -> str:
    """Run a command in this task, or through airflow.launcher, and return its reference."""
    invocation = Invocation()
    try:
        if invocation.feed.settings.airflow.launcher:
            return launch(invocation.feed, *arguments)
        app(list(arguments), prog_name="feedquota", obj=invocation, standalone_mode=False)
    except Refused as refusal:
        raise AirflowFailException(str(refusal)) from None  # a retry would only be refused again
    return invocation.result


def switches(params: dict[str, Any], *names: str) -> list[str]:
    """The command-line switches for those boolean params that are on."""
    return [f"--{name.replace('_', '-')}" for name in names if params.get(name)]


def later_stages(sequences: Any) -> Any:
    """Wire scores, quotas and publish after a task that returns a sequences reference."""

    @task
    def scores(ref: str) -> str:
        return feedquota("stage", "scores", ref)

    @task
    def quotas(ref: str) -> str:
        return feedquota("stage", "quotas", ref)

    @task
    def publish(ref: Any, **context: Any) -> str:
        return feedquota("stage", "publish", ref, *switches(context["params"], "allow_drift"))

    return publish(quotas(scores(sequences)))  # type: ignore[arg-type]
