"""Which day a run is for, however it was started."""

from collections.abc import Iterator
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from airflow.sdk import CronTriggerTimetable
from airflow.sdk.exceptions import AirflowFailException

from pipeline.config import Settings
from pipeline.cutoff import DAY, end_of_day, yesterday


def day_of_run(settings: Settings, context: dict[str, Any]) -> date:
    """The `day` param, else the logical date's day, else the latest day of its asset events, else yesterday."""
    zone = settings.timezone
    run = context["dag_run"]
    # A backfill takes over the run that has its logical date, with that run's params and interval.
    if (day := context["params"].get("day")) and run.run_type != "backfill":
        return date.fromisoformat(day)
    if run.logical_date and isinstance(context["dag"].timetable, CronTriggerTimetable):
        return yesterday(zone, run.logical_date)  # here it is when the run was due, and not the start of a day
    if run.logical_date:
        return _day_of_logical_date(zone, run.logical_date, run.run_after)
    # A round reads the days before its own too, so the latest day does for all the events.
    days = [_day_of_event(zone, event) for event in _events(context)] if run.run_type == "asset_triggered" else []
    return max(days, default=yesterday(zone, run.run_after))


def _events(context: dict[str, Any]) -> Iterator[Any]:
    for of_asset in context["triggering_asset_events"].values():
        yield from of_asset
    # Those that came while the run was queued are not among these, and start no run of their own.
    run = context["dag_run"]
    for asset in context["inlets"]:
        yield from context["inlet_events"][asset].after(run.run_after.isoformat()).before(run.start_date.isoformat())


def _day_of_logical_date(zone: ZoneInfo, logical_date: datetime, due: datetime) -> date:
    day = logical_date.astimezone(zone).date()
    if logical_date == end_of_day(day - DAY, zone):
        return day  # even if it is not over: this run takes the place of that day's scheduled one
    return min(day, yesterday(zone, due))  # the UI fills in the present time


def _day_of_event(zone: ZoneInfo, event: Any) -> date:
    """The last day whose clicks are whole, going by this event."""
    ended = yesterday(zone, event.timestamp)
    if (day := (event.extra or {}).get("day")) is not None:
        try:
            return min(date.fromisoformat(str(day)), ended)
        except ValueError:
            raise AirflowFailException(
                f"An event of {event.asset.name} has the day {day!r} in its extra. "
                "Have upstream write it as YYYY-MM-DD, and trigger this DAG with `day`."
            ) from None
    upstream = event.source_dag_run
    if upstream and upstream.data_interval_end:
        return min(yesterday(zone, upstream.data_interval_end), ended)
    return ended
