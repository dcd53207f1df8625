"""Commands that build and publish rounds."""

from typing import Annotated

import typer

from pipeline.cli.common import AllowEmptyDay, AsJson, Day, show

stage = typer.Typer(no_args_is_help=True, help="Run one of a round's four steps, and print its reference.")

Ref = Annotated[str, typer.Argument(help="What the stage before printed.")]


def run(
    context: typer.Context,
    day: Day = None,
    scores: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Publish your own model's scores: user_id and a column per token."),
    ] = None,
    allow_empty_day: AllowEmptyDay = False,
    as_json: AsJson = False,
) -> None:
    """Run one round and publish it."""
    from pipeline.jobs.round import run_round

    cutoff = context.obj.end_of(day)
    show(run_round(context.obj.settings, cutoff, allow_empty_day=allow_empty_day, own_scores=scores), as_json)


@stage.command()
def sequences(context: typer.Context, day: Day = None, allow_empty_day: AllowEmptyDay = False) -> None:
    """Collect each user's latest clicks."""
    from pipeline.jobs import stages

    _hand_on(context, stages.sequences(context.obj.settings, context.obj.end_of(day), allow_empty_day=allow_empty_day))


@stage.command()
def scores(context: typer.Context, ref: Ref) -> None:
    """Score the sequences with the current bundle."""
    from pipeline.jobs import stages

    _hand_on(context, stages.scores(context.obj.settings, ref))


@stage.command()
def quotas(context: typer.Context, ref: Ref) -> None:
    """Turn the scores into shares and counts."""
    from pipeline.jobs import stages

    _hand_on(context, stages.quotas(context.obj.settings, ref))


@stage.command()
def publish(context: typer.Context, ref: Ref) -> None:
    """Check the quotas and make them live."""
    from pipeline.jobs.publish import publish

    _hand_on(context, publish(context.obj.settings, ref))


def _hand_on(context: typer.Context, ref: str) -> None:
    print(ref)
    context.obj.reply(ref)
