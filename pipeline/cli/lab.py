"""Commands for research. Each loads lab/ only when it is called."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.common import (
    AllowDrift,
    AsJson,
    Day,
    FirstTestDay,
    LastTestDay,
    Rehearsal,
    Through,
    local_path,
    show,
    show_rows,
    show_tables,
)

lab = typer.Typer(no_args_is_help=True, help="Item rankers, replay, and the experimental DRN policy.")
ranker = typer.Typer(no_args_is_help=True, help="Train and evaluate item rankers on an impression log.")
drn = typer.Typer(no_args_is_help=True, help="The experimental policy that learns from what was served.")
lab.add_typer(ranker, name="ranker")
lab.add_typer(drn, name="drn")


class Trained(StrEnum):
    nrms = "nrms"
    tcar = "tcar"
    sdm = "sdm"


AnyRanker = StrEnum("AnyRanker", ["popularity", *Trained])  # type: ignore[misc]


@ranker.command()
def train(
    context: typer.Context,
    through: Through = None,
    kinds: Annotated[list[Trained] | None, typer.Option("--ranker", help="By default, all. May be repeated.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train the neural rankers. Decayed popularity needs no training."""
    from pipeline.lab.rankers import jobs as rankers

    show_rows(rankers.train(context.obj.feed, context.obj.end_of(through), list(map(str, kinds or []))), as_json)


@ranker.command()
def evaluate(context: typer.Context, first: FirstTestDay, last: LastTestDay, as_json: AsJson = False) -> None:
    """Compare the trained rankers with decayed popularity on days that they have not seen."""
    from pipeline.lab.rankers import jobs as rankers
    from pipeline.lab.rankers.results import ranker_table

    figures = rankers.evaluate(context.obj.feed, first, last)
    if as_json:
        show(figures, as_json)
        return
    for title, part in {"All items": None, "Cold items": "cold", "Retrieval": "retrieval"}.items():
        if rows := ranker_table(figures, part):
            print(title)
            show_tables(rows)
    show({key: value for key, value in figures.items() if key != "rankers"}, as_json)


@lab.command()
def replay(
    context: typer.Context,
    first: FirstTestDay,
    last: LastTestDay,
    by: Annotated[AnyRanker | None, typer.Option("--ranker", help="By default, the best on validation days.")] = None,
    shares: Annotated[
        str | None, typer.Option(metavar="FILE", help="Your existing system's shares, as `evaluate` takes them.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(parser=local_path, metavar="FOLDER", help="For report.html and report.json.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Build pages from logged lists under no, fixed, statistical and the model's quotas, and write an HTML report."""
    from pipeline.lab.rankers.results import ranker_table
    from pipeline.lab.replay_days import replay
    from pipeline.lab.report import policy_table

    figures = replay(context.obj.feed, first, last, ranker=str(by) if by else None, shares_file=shares, output=output)
    if as_json:
        show(figures, as_json)
        return
    show_tables(ranker_table(figures), policy_table(figures))
    show(
        {
            key: figures[key]
            for key in ("ranker", "pages", "page_size", "existing_coverage", "report")
            if key in figures
        },
        as_json,
    )


@drn.command()
def update(
    context: typer.Context,
    day: Day = None,
    rehearsal: Rehearsal = False,
    allow_drift: AllowDrift = False,
    as_json: AsJson = False,
) -> None:
    """Make the minor and the major update from a day's clicks, and publish the new network."""
    from pipeline.lab.drn.daily_update import update

    updated = update(context.obj.feed, context.obj.end_of(day), rehearsal=rehearsal, allow_drift=allow_drift)
    show(updated, as_json)
    context.obj.reply(updated["version"])


@lab.command()
def simulate(
    context: typer.Context,
    days: Annotated[int, typer.Option(min=1, max=1000)] = 30,
    users: Annotated[int, typer.Option(min=100, max=1_000_000)] = 20_000,
    hidden_share: Annotated[
        float, typer.Option(min=0, max=1, help="The share of users with a taste that their history hides.")
    ] = 0.5,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    as_json: AsJson = False,
) -> None:
    """Run plain quotas and DRN on simulated users who respond to them, and write an HTML report."""
    from pipeline.lab.drn import closed_loop

    figures = closed_loop.simulate(days, users, hidden_share, seed)
    report = context.obj.feed.workdir.reports.save_page(f"simulated_seed_{seed}", closed_loop.html_report(figures))
    if as_json:
        show(figures | {"report": report}, as_json)
        return
    show_rows(closed_loop.table(figures))
    print(f"\nThese figures are simulated. The report is in {report}")
