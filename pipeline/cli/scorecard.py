"""The command that says how a day's quotas did."""

import sys
from datetime import date
from typing import Annotated

import typer

from pipeline.cli.common import AsJson, Rehearsal, day_option, show, show_rows
from pipeline.errors import printable


def scorecard(
    context: typer.Context,
    day: Annotated[date | None, day_option("--day", "By default, yesterday.")] = None,
    rehearsal: Rehearsal = False,
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="Exit with 0 if the day has nothing to score.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Set the quotas that were really served on a day against its clicks, and write metrics and an HTML report."""
    from pipeline.scorecard.clicks import NothingToScore
    from pipeline.scorecard.report import baseline_summary, slot_table, table
    from pipeline.scorecard.score import scorecard
    from pipeline.workdir.scorecards import Card

    try:
        figures = scorecard(context.obj.feed, context.obj.end_of(day), rehearsal=rehearsal)
    except NothingToScore as reason:
        if not allow_empty:
            raise
        print(reason, file=sys.stderr)
        context.obj.reply("")
        return
    context.obj.reply(figures["report"])
    if as_json:
        show(figures, as_json)
        return
    card = Card.model_validate(figures)
    for rows in (table(card), slot_table(card)):
        show_rows(rows)
        print()
    print(f"{'This is a rehearsal. ' * rehearsal}{baseline_summary(card, figures['days_below_baseline'])}")
    print(f"The report is in {printable(figures['report'])}")
