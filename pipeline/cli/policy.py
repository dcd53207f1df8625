"""Commands that judge a policy or a model: on paper, on some of the users, and by the clicks that followed."""

import sys
import tomllib
from datetime import date
from typing import Annotated

import typer

from pipeline.cli.common import AllowDrift, AsJson, Rehearsal, day_option, named_numbers, show, show_tables
from pipeline.config.arms import ArmSettings
from pipeline.errors import InputError, printable
from pipeline.experiments import changes
from pipeline.round.apply import republish
from pipeline.section import merged

experiment = typer.Typer(no_args_is_help=True, help="Start, ramp, stop and report on an A/B test.")

_FORM = "ARM=PERCENT"
Percents = Annotated[
    list[str], typer.Argument(metavar=f"{_FORM}...", help="Arms from [arms]. The control has the rest.")
]


def preview(
    context: typer.Context,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="TOML", help="Change [quota], as in targets.article.min=0.15. May be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Try the config's quota policy on the live round, and publish nothing."""
    from pipeline.operations.preview import preview

    settings = context.obj.feed.settings
    try:
        quota = merged(settings.quota.model_dump(), tomllib.loads("\n".join(overrides or [])))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"""--set is not TOML: {error}. Write it like --set 'rounding="sampled"'.""") from None
    show(preview(context.obj.feed, settings.for_arm("--set", ArmSettings(quota=quota))), as_json)


def apply(context: typer.Context, allow_drift: AllowDrift = False, as_json: AsJson = False) -> None:
    """Publish the config's quota policy on the live round's scores, through the checks. It reads no clicks."""
    feed = context.obj.feed
    report = republish(feed, allow_drift=allow_drift)
    if report is None:
        raise InputError(f"{feed.settings.workdir} has no live round to apply a policy to. Run `feedquota run` first.")
    show(report.as_printed(), as_json)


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
    from pipeline.scorecard.report import shown_table, slot_table, summary, table, unit_table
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
    show_tables(*filter(None, (table(card), unit_table(card), slot_table(card), shown_table(card))))
    print(f"{'This is a rehearsal. ' if rehearsal else ''}{printable(summary(card, figures['days_below_baseline']))}")
    print(f"The report is in {printable(figures['report'])}")


@experiment.command()
def start(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="A new name. It is also the salt that splits the users.")],
    arms: Percents,
    allow_drift: AllowDrift = False,
    as_json: AsJson = False,
) -> None:
    """Give some of the users to each arm, at once."""
    show(changes.start(context.obj.feed, name, named_numbers(arms, _FORM), allow_drift=allow_drift), as_json)


@experiment.command()
def ramp(context: typer.Context, arms: Percents, allow_drift: AllowDrift = False, as_json: AsJson = False) -> None:
    """Change an arm's share of the users, without rescoring. An arm that grows loses nobody."""
    show(changes.ramp(context.obj.feed, named_numbers(arms, _FORM), allow_drift=allow_drift), as_json)


@experiment.command()
def stop(context: typer.Context, allow_drift: AllowDrift = False, as_json: AsJson = False) -> None:
    """Give everybody the current bundle and the config's [quota] again."""
    show(changes.stop(context.obj.feed, allow_drift=allow_drift), as_json)


@experiment.command()
def report(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="By default, the latest experiment.")] = None,
    last: Annotated[date | None, day_option("--to", "The last day, included. By default, yesterday.")] = None,
    pre_days: Annotated[int, typer.Option(min=1, max=365, help="The length of the pre-period.")] = 28,
    rehearsal: Rehearsal = False,
    as_json: AsJson = False,
) -> None:
    """Show each arm's lift over the control, and write an HTML report."""
    from pipeline.experiments.measure import report
    from pipeline.experiments.report import heading, setup_table, split_summary, table
    from pipeline.reporting.page import REHEARSAL

    figures = report(context.obj.feed, name, context.obj.end_of(last), pre_days=pre_days, rehearsal=rehearsal)
    if as_json:
        show(figures, as_json)
        return
    print(f"{printable(heading(figures))}. {REHEARSAL if rehearsal else ''}".strip(), end="\n\n")
    show_tables(setup_table(figures), table(figures))
    print(f"{split_summary(figures)}\nThe report is in {figures['report']}")
