"""Commands that judge a policy or a model: on paper, on some of the users, and by the clicks that followed."""

import tomllib
from datetime import date
from itertools import islice
from typing import Annotated

import typer

from pipeline.cli.common import (
    AllowDrift,
    AsJson,
    Rehearsal,
    Through,
    day_option,
    named_numbers,
    say,
    show,
    show_rows,
    show_tables,
)
from pipeline.config import Settings
from pipeline.config.arms import ArmSettings
from pipeline.errors import InputError, printable
from pipeline.experiments import changes
from pipeline.experiments.criteria import choose_criteria
from pipeline.experiments.totals import PRE_DAYS
from pipeline.records import Json
from pipeline.round.apply import republish
from pipeline.section import merged
from pipeline.workdir.experiments import Criteria

experiment = typer.Typer(no_args_is_help=True, help="Size, start, ramp, stop and report on an A/B test.")

_FORM = "ARM=PERCENT"
Percents = Annotated[
    list[str], typer.Argument(metavar=f"{_FORM}...", help="Arms from [arms]. The control has the rest.")
]
Metric = Annotated[
    str | None,
    typer.Option(
        "--metric",
        metavar="METRIC",
        help="What makes an arm better or worse: clicks, seconds, days_with_a_click or days_with_a_visit. "
        "By default, the control's quota.objective.",
    ),
]
_GUARD_FORM = "METRIC=PERCENT"
Guards = Annotated[
    list[str] | None,
    typer.Option("--guard", metavar=_GUARD_FORM, help="The largest acceptable loss, as in seconds=1. May be repeated."),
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
        context.obj.reply_nothing(reason)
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
def size(
    context: typer.Context,
    lift: Annotated[float, typer.Option(metavar="PERCENT", help="The smallest gain that is worth finding.")],
    metric: Metric = None,
    guards: Guards = None,
    arms: Annotated[int, typer.Option(min=1, max=31, help="How many there will be beside the control.")] = 1,
    days: Annotated[int | None, typer.Option(min=2, max=365, help="By default, as few whole weeks as will do.")] = None,
    through: Through = None,
    as_json: AsJson = False,
) -> None:
    """Say how many users and days it takes to see a lift, from how this feed's own users vary."""
    from pipeline.experiments.size import size, table

    if not 0.001 <= lift <= 1000:
        raise InputError("--lift is a gain in percent, from 0.001 to 1000. Write 0.5 for half a percent.")
    feed = context.obj.feed
    figures = size(feed, context.obj.end_of(through), _criteria(feed.settings, metric, guards), lift, arms, days)
    if as_json:
        show(figures, as_json)
        return
    say(figures["sentence"], *_warnings(figures), "")
    show_rows(table(figures))


@experiment.command()
def start(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="A new name. It is also the salt that splits the users.")],
    arms: Percents,
    metric: Metric = None,
    guards: Guards = None,
    allow_drift: AllowDrift = False,
    as_json: AsJson = False,
) -> None:
    """Give some of the users to each arm, at once, and fix what the arms will be judged by."""
    feed = context.obj.feed
    criteria = _criteria(feed.settings, metric, guards)
    show(changes.start(feed, name, named_numbers(arms, _FORM), criteria, allow_drift=allow_drift), as_json)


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
    pre_days: Annotated[int, typer.Option(min=1, max=365, help="The length of the pre-period.")] = PRE_DAYS,
    rehearsal: Rehearsal = False,
    if_running: Annotated[
        bool, typer.Option("--if-running", help="Exit with 0 if no experiment is running, or it has no whole day yet.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Give each arm's verdict and its lift over the control, and write an HTML report. It may be read every day."""
    from pipeline.experiments import report as text
    from pipeline.experiments.measure import NothingToReport, report
    from pipeline.reporting.page import REHEARSAL

    feed = context.obj.feed
    try:
        if if_running and not any(live.experiment for live in islice(feed.workdir.ledger.readable_swaps(), 1)):
            raise NothingToReport("No experiment is running.")
        figures = report(feed, name, context.obj.end_of(last), pre_days=pre_days, rehearsal=rehearsal)
    except NothingToReport as reason:
        if not if_running:
            raise
        context.obj.reply_nothing(reason)
        return
    context.obj.reply(figures["report"])
    if as_json:
        show(figures, as_json)
        return
    say(*text.verdict_sentences(figures), *_warnings(figures), "")
    say(f"{text.heading(figures)}. {REHEARSAL if rehearsal else ''}".strip(), "")
    show_tables(text.setup_table(figures), text.table(figures), text.segment_table(figures))
    say(*text.cap_summaries(figures), text.split_summary(figures), f"The report is in {figures['report']}")


def _criteria(settings: Settings, metric: str | None, guards: list[str] | None) -> Criteria:
    return choose_criteria(settings, metric, named_numbers(guards or [], _GUARD_FORM))


def _warnings(figures: Json) -> list[str]:
    return [f"Warning: {warning}" for warning in figures["warnings"]]
