"""From a feed's settings to the arguments of its DAGs and tasks."""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

import pendulum
from airflow.sdk import Asset

from pipeline.config import Settings
from pipeline.errors import InputError


def dag_options(settings: Settings, kind: str) -> dict[str, Any]:
    """What all of a feed's DAGs have in common. `kind` ends the id, as in feedquota_news_daily."""
    names = ["feedquota", settings.feed] if settings.feed else ["feedquota"]
    return {
        "dag_id": "_".join([*names, kind]),
        "tags": names,
        "start_date": pendulum.datetime(2000, 1, 1, tz=settings.timezone.key),
        "catchup": False,
        "default_args": task_defaults(settings),
    }


def task_defaults(settings: Settings) -> dict[str, Any]:
    chosen = settings.airflow
    defaults: dict[str, Any] = {
        "owner": chosen.owner,
        "retries": chosen.retries,
        "retry_delay": chosen.retry_delay,
        "execution_timeout": chosen.stage_timeout,
    }
    if chosen.on_failure_callback:
        defaults["on_failure_callback"] = _callback(chosen.on_failure_callback)
    return defaults


def upstream_asset(settings: Settings) -> Asset | None:
    # Not Asset.ref: a run that a reference starts is not told its events, and so could not know its day.
    name, uri = settings.airflow.asset, settings.airflow.asset_uri
    try:
        return Asset(name=name, uri=uri or name) if name else None
    except ValueError:  # its message may quote a password in the URI
        raise InputError(
            "Airflow does not accept airflow.asset or airflow.asset_uri. Write them as the upstream DAG does."
        ) from None


def _callback(path: str) -> Callable[..., Any]:
    """Import the callback now, and not when a task fails: Airflow would only log that it could not call it."""
    try:
        found = pkgutil.resolve_name(path)
    except (Exception, SystemExit) as error:  # the team's module may raise anything
        cause = error if isinstance(error, ImportError | AttributeError | SyntaxError) else type(error).__name__
        raise InputError(
            f"airflow.on_failure_callback: cannot import {path}: {cause}. "
            "Correct the path, or put its module where every Airflow process can import it."
        ) from None
    if not callable(found) or inspect.isclass(found):
        raise InputError(
            f"airflow.on_failure_callback: {path} is not a function. "
            "Name a function that takes the task's context, or an instance of a notifier."
        )
    return found
