"""The command that reads the probes."""

from datetime import date
from typing import Annotated

import typer

from pipeline.cli.common import AsJson, Rehearsal, day_option, say, show, show_tables

_DAYS = 14


def probes(
    context: typer.Context,
    first: Annotated[date | None, day_option("--from", f"By default, {_DAYS} days are read.")] = None,
    last: Annotated[date | None, day_option("--to", "The last day, included. By default, yesterday.")] = None,
    rehearsal: Rehearsal = False,
    as_json: AsJson = False,
) -> None:
    """Show what moving one place does to clicks and to time, and write an HTML report. It needs quota.probe."""
    from pipeline.probes import report

    end = context.obj.end_of(last)
    figures = report.probes(context.obj.feed, first or end.window(_DAYS)[0], end, rehearsal=rehearsal)
    if as_json:
        show(figures, as_json)
        return
    show_tables(report.table(figures))
    say(*report.summary(figures), f"The report is in {figures['report']}")
