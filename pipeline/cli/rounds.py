"""Commands that build and publish rounds."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Annotated

import typer

from pipeline.cli.common import AllowDrift, AsJson, Day, day_option, show, show_rows
from pipeline.cutoff import Cutoff
from pipeline.errors import InputError
from pipeline.round.report import reporting_failure

stage = typer.Typer(no_args_is_help=True, help="Run one of a round's four steps, and print its reference.")

Ref = Annotated[str, typer.Argument(help="What the stage before printed.")]
AllowEmptyDay = Annotated[bool, typer.Option("--allow-empty-day", help="Go on if the day has no clicks.")]
CutoffTime = Annotated[
    str | None,
    typer.Option("--cutoff", metavar="TIME", help='Such as 2026-03-04T15:00, or "now" for now less clicks.delay.'),
]


def run(
    context: typer.Context,
    day: Day = None,
    scores: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Publish your own model's scores: user_id and a column per token."),
    ] = None,
    allow_empty_day: AllowEmptyDay = False,
    allow_drift: AllowDrift = False,
    as_json: AsJson = False,
) -> None:
    """Run one day's round and publish it."""
    from pipeline.round.run import run_round

    settings, cutoff = context.obj.settings, context.obj.end_of(day)
    show(
        run_round(settings, cutoff, allow_empty_day=allow_empty_day, allow_drift=allow_drift, own_scores=scores),
        as_json,
    )


def refresh(
    context: typer.Context, cutoff: CutoffTime = "now", allow_drift: AllowDrift = False, as_json: AsJson = False
) -> None:
    """Run a round on the clicks so far, scoring only the users whose sequence changed."""
    from pipeline.round.run import run_round

    show(run_round(context.obj.settings, _cutoff_at(context, cutoff or "now"), allow_drift=allow_drift), as_json)


def backfill(
    context: typer.Context,
    first: Annotated[date, day_option("--from", "The first day.")],
    last: Annotated[date, day_option("--to", "The last day, included.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say which days would be built.")] = False,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Build every day from the log, reusing nothing.")] = False,
    allow_empty_day: AllowEmptyDay = False,
    allow_drift: AllowDrift = False,
    as_json: AsJson = False,
) -> None:
    """Run each day's round in turn, skipping days whose inputs are unchanged. Newer live quotas stay."""
    from pipeline.round import backfill as job

    settings, options = context.obj.settings, {"rebuild": rebuild, "allow_empty_day": allow_empty_day}
    if dry_run:
        days = job.plan_backfill(settings, first, last, **options)
    else:
        days = job.backfill(settings, first, last, allow_drift=allow_drift, **options)
    finished = []
    try:
        for day in days:
            finished.append(day)
    finally:
        if finished:
            show_rows(finished, as_json)


@stage.command()
def sequences(
    context: typer.Context, day: Day = None, cutoff: CutoffTime = None, allow_empty_day: AllowEmptyDay = False
) -> None:
    """Collect each user's latest clicks."""
    from pipeline.round import stages

    if day and cutoff:
        raise InputError("--day and --cutoff both say where the clicks end. Give one of them.")
    end = _cutoff_at(context, cutoff) if cutoff else context.obj.end_of(day)
    _run_stage(context, stages.sequences, end, allow_empty_day=allow_empty_day)


@stage.command()
def scores(context: typer.Context, ref: Ref) -> None:
    """Score the sequences with the current bundle."""
    from pipeline.round import stages

    _run_stage(context, stages.scores, ref)


@stage.command()
def quotas(context: typer.Context, ref: Ref) -> None:
    """Turn the scores into shares and counts."""
    from pipeline.round import stages

    _run_stage(context, stages.quotas, ref)


@stage.command()
def publish(context: typer.Context, ref: Ref, allow_drift: AllowDrift = False) -> None:
    """Check the quotas and make them live."""
    from pipeline.round.publish import publish

    version = publish(context.obj.settings, ref, allow_drift=allow_drift)["version"]
    print(version)
    context.obj.reply(version)


def _run_stage(context: typer.Context, job: Callable[..., str], *arguments: object, **options: object) -> None:
    with reporting_failure(context.obj.settings):
        ref = job(context.obj.settings, *arguments, **options)
    print(ref)
    context.obj.reply(ref)


def _cutoff_at(context: typer.Context, text: str) -> Cutoff:
    from pipeline.round.run import rolling_cutoff

    try:
        return rolling_cutoff(context.obj.settings, None if text == "now" else datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        raise InputError(
            f'--cutoff: "{text}" is not a time. Write it like 2026-03-04T15:00 or 2026-03-04T07:00Z.'
        ) from None
