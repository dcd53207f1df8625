"""Commands that train and manage bundles."""

import os
import re
import sys
from typing import Annotated, Any

import typer

from pipeline.cli.common import (
    AsJson,
    Day,
    FirstTestDay,
    LastTestDay,
    Through,
    named_numbers,
    show,
    show_rows,
    show_tables,
)
from pipeline.scoring import bundles

models = typer.Typer(no_args_is_help=True, help="List, promote, import and challenge bundles.")


def train(context: typer.Context, through: Through = None, as_json: AsJson = False) -> None:
    """Train a bundle, and show what each part gains and costs. The first one becomes the current bundle."""
    from pipeline.training.train import train

    bundle = train(context.obj.feed, context.obj.end_of(through))
    if os.environ.get("RANK", "0") == "0":  # torchrun's other processes would repeat it
        _show_new(bundle, as_json)


def evaluate(
    context: typer.Context,
    first: FirstTestDay,
    last: LastTestDay,
    bundle: Annotated[list[str] | None, typer.Option(metavar="ID", help="Another bundle. May be repeated.")] = None,
    rollout: Annotated[bool, typer.Option("--rollout", help="Add greedy and sampled rollout, which are slow.")] = False,
    shares: Annotated[
        str | None, typer.Option(metavar="FILE", help="An existing system's shares: user_id, each slot, perhaps day.")
    ] = None,
    mix: Annotated[
        str | None, typer.Option(metavar="SLOT=N,...", help="One mix for everybody, such as article=2,video=8.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the current bundle with the baselines on days it has not seen, and write an HTML report."""
    from pipeline.evaluation import worth
    from pipeline.evaluation.evaluate import evaluate
    from pipeline.evaluation.metrics import format_difference
    from pipeline.evaluation.report import rules_table
    from pipeline.evaluation.results import table

    feed = context.obj.feed
    fixed_mix = named_numbers(re.split(r"\s*,\s*", mix), "SLOT=N") if mix else None
    figures = evaluate(
        feed, first, last, bundle_ids=bundle or [], rollout=rollout, shares_file=shares, fixed_mix=fixed_mix
    )
    if as_json:
        show(figures, as_json)
        return
    show_tables(table(figures), worth.table(figures["groups"]), rules_table(figures, feed.settings.slots))
    if paired := figures.get("current_vs_existing"):
        figures["current_vs_existing"] = {metric: format_difference(own) for metric, own in paired.items()}
    show({key: value for key, value in figures.items() if key not in ("predictors", "groups", "rules")}, as_json)


@models.command()
def challenge(context: typer.Context, day: Day = None, as_json: AsJson = False) -> None:
    """Train a challenger and judge it on the last days. With training.auto_promote, promote the winner."""
    from pipeline.evaluation.challenge import judge, train_challenger
    from pipeline.evaluation.metrics import format_difference

    feed = context.obj.feed
    cutoff = context.obj.end_of(day)
    if "challenger" not in context.meta:  # or an erasure during the judging would have it trained again
        context.meta["challenger"] = train_challenger(feed, cutoff)
    verdict = judge(feed, context.meta["challenger"], cutoff)
    spelled = {pair: format_difference(paired) for pair, paired in verdict["differences"].items()}
    show(verdict if as_json else verdict | {"differences": spelled}, as_json)
    context.obj.reply(verdict["challenger"])


@models.command("list")
def list_bundles(context: typer.Context, as_json: AsJson = False) -> None:
    """List the bundles in the workdir."""
    hidden = () if as_json else ("tokens", "timezone", "trend")
    listed = bundles.list_bundles(context.obj.feed)
    show_rows(({key: value for key, value in row.items() if key not in hidden} for row in listed), as_json)


@models.command()
def promote(
    context: typer.Context, bundle: Annotated[str, typer.Argument(help="A bundle's id.")], as_json: AsJson = False
) -> None:
    """Make a bundle the current one, from the next round on."""
    show(bundles.promote(context.obj.feed, bundle), as_json)


@models.command("import")
def import_bundle(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(help="A copy of another workdir's bundles/ID folder.")],
    as_json: AsJson = False,
) -> None:
    """Add a bundle that was trained on another host."""
    _show_new(bundles.import_bundle(context.obj.feed, folder), as_json)


def _show_new(bundle: dict[str, Any], as_json: bool) -> None:
    tables = () if as_json else ("parts", "contexts")
    show({key: value for key, value in bundle.items() if key not in tables}, as_json)
    for rows in filter(None, map(bundle.get, tables)):
        print()
        show_rows(rows)
    if not bundle["current"]:
        print(f"To serve it: feedquota models promote {bundle['id']}", file=sys.stderr)
