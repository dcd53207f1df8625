"""Commands for research. Each loads lab/ only when it is called."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.common import AsJson, FirstTestDay, LastTestDay, Through, show, show_rows

lab = typer.Typer(no_args_is_help=True, help="Item rankers, replay, and the experimental DRN policy.")
ranker = typer.Typer(no_args_is_help=True, help="Train and evaluate item rankers on an impression log.")
lab.add_typer(ranker, name="ranker")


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
    from pipeline.jobs.lab import rankers

    show_rows(rankers.train(context.obj.settings, context.obj.end_of(through), list(map(str, kinds or []))), as_json)


@ranker.command()
def evaluate(context: typer.Context, first: FirstTestDay, last: LastTestDay, as_json: AsJson = False) -> None:
    """Compare the trained rankers with decayed popularity on days that they have not seen."""
    from pipeline.jobs.lab import rankers
    from pipeline.lab.rankers.results import ranker_table

    figures = rankers.evaluate(context.obj.settings, first, last)
    if as_json:
        show(figures, as_json)
        return
    for title, part in {"All items": None, "Cold items": "cold", "Retrieval": "retrieval"}.items():
        if rows := ranker_table(figures, part):
            print(title)
            show_rows(rows)
            print()
    show({key: value for key, value in figures.items() if key != "rankers"}, as_json)


@lab.command()
def replay(
    context: typer.Context,
    first: FirstTestDay,
    last: LastTestDay,
    by: Annotated[AnyRanker | None, typer.Option("--ranker", help="By default, the best on validation days.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FOLDER", help="For report.html and report.json.")] = None,
    as_json: AsJson = False,
) -> None:
    """Build pages from logged lists under no, fixed, statistical and HSTU quotas, and write an HTML report."""
    from pipeline.jobs.lab.replay import replay
    from pipeline.lab.rankers.results import ranker_table
    from pipeline.lab.report import policy_table

    figures = replay(context.obj.settings, first, last, ranker=by and str(by), output=output)
    if as_json:
        show(figures, as_json)
        return
    for rows in (ranker_table(figures), policy_table(figures)):
        show_rows(rows)
        print()
    show({key: figures[key] for key in ("ranker", "pages", "page_size", "report")}, as_json)
