"""How a task runs a command, and the tasks that the DAGs share."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import psutil
from airflow.sdk import task
from airflow.sdk.exceptions import AirflowFailException, AirflowTaskTimeout

from pipeline.cli.common import Invocation
from pipeline.cli.launcher import launch
from pipeline.cli.main import app
from pipeline.errors import FeedquotaError, Refused
from pipeline.feed import Feed
from pipeline.round.report import report_failure
from pipeline.workdir.reports import Report


def feedquota(*arguments: str, config: Path | None = None) -> str:
    """Run a command for the feed in `config`, in this task or through airflow.launcher, and return its reference."""
    invocation = Invocation(config)
    feed = invocation.feed
    try:
        with _reporting_for_stage(feed, arguments[1]) if arguments[0] == "stage" else nullcontext():
            if feed.settings.airflow.launcher:
                return launch(feed, *arguments)
            with _ending_spark_on_timeout():
                app(list(arguments), prog_name="feedquota", obj=invocation, standalone_mode=False)
    except Refused as refusal:
        raise AirflowFailException(str(refusal)) from None  # a retry would only be refused again
    return invocation.result


@contextmanager
def _ending_spark_on_timeout() -> Iterator[None]:
    """Java ends with the task only once Spark has started. Before that, it would stay for good."""
    earlier = set(psutil.Process().children(recursive=True))
    try:
        yield
    except AirflowTaskTimeout:
        started = set(psutil.Process().children(recursive=True)) - earlier
        for process in started:
            with suppress(psutil.Error):
                process.kill()
        raise


@contextmanager
def _reporting_for_stage(feed: Feed, stage: str) -> Iterator[None]:
    """A stage reports its own errors, but not that it timed out, was killed or never started."""
    before = _last_failure(feed)
    try:
        yield
    except AirflowTaskTimeout:
        timeout = FeedquotaError(
            f"The stage {stage} ran longer than airflow.stage_timeout ({feed.settings.airflow.stage_timeout}). "
            "Raise that, or give Spark more resources."
        )
        report_failure(feed, timeout)
        raise AirflowTaskTimeout(str(timeout)) from None
    except BaseException as error:
        if _last_failure(feed) in (None, before):
            report_failure(feed, error)
        raise


def _last_failure(feed: Feed) -> Report | None:
    try:
        last = feed.workdir.reports.last()
    except (FeedquotaError, OSError):  # no reason to stop a stage, or to hide its error
        return None
    return last if last and last.error else None


def switches(params: dict[str, Any], *names: str) -> list[str]:
    """The command-line switches for those boolean params that are on."""
    return [f"--{name.replace('_', '-')}" for name in names if params.get(name)]


def later_stages(sequences: Any, *, config: Path | None = None) -> Any:
    """Wire scores, quotas and publish after a task that returns a sequences reference."""

    @task
    def scores(ref: str) -> str:
        return feedquota("stage", "scores", ref, config=config)

    @task
    def quotas(ref: str) -> str:
        return feedquota("stage", "quotas", ref, config=config)

    @task
    def publish(ref: Any, **context: Any) -> str:
        return feedquota("stage", "publish", ref, *switches(context["params"], "allow_drift"), config=config)

    return publish(quotas(scores(sequences)))  # type: ignore[arg-type]
