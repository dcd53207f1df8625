"""Commands that train and manage bundles."""

import sys
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeline.cli.common import AsJson, day_option, show, show_rows

models = typer.Typer(no_args_is_help=True, help="List, promote and import bundles.")


def train(
    context: typer.Context,
    through: Annotated[date | None, day_option("--through", "The last day to use. By default, yesterday.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train a bundle. The first one becomes the current bundle."""
    from pipeline.jobs.train import train

    _show_new(train(context.obj.settings, context.obj.end_of(through)), as_json)


@models.command("list")
def list_bundles(context: typer.Context, as_json: AsJson = False) -> None:
    """List the bundles in the workdir."""
    from pipeline.jobs import bundles

    hidden = () if as_json else ("tokens", "timezone")
    listed = bundles.list_bundles(context.obj.settings)
    show_rows(({key: value for key, value in row.items() if key not in hidden} for row in listed), as_json)


@models.command()
def promote(
    context: typer.Context, bundle: Annotated[str, typer.Argument(help="A bundle's id.")], as_json: AsJson = False
) -> None:
    """Make a bundle the current one, from the next round on."""
    from pipeline.jobs import bundles

    show(bundles.promote(context.obj.settings, bundle), as_json)


@models.command("import")
def import_bundle(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(help="A copy of another workdir's bundles/ID folder.")],
    as_json: AsJson = False,
) -> None:
    """Add a bundle that was trained on another host."""
    from pipeline.jobs import bundles

    _show_new(bundles.import_bundle(context.obj.settings, folder), as_json)


def _show_new(bundle: dict[str, Any], as_json: bool) -> None:
    show(bundle, as_json)
    if not bundle["current"]:
        print(f"To serve it: feedquota models promote {bundle['id']}", file=sys.stderr)
