"""Commands for the engineer on call."""

from dataclasses import asdict
from typing import Annotated

import typer

from pipeline.cli.common import AsJson, show


def get(
    context: typer.Context,
    user: Annotated[str, typer.Argument(help="The user id.")],
    count: Annotated[int | None, typer.Option(min=0, help="Slots on the page. By default, the page size.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a user's quota, as the mixing service gets it."""
    from pipeline.jobs.lookup import get_quotas

    [quota] = get_quotas(context.obj.settings, [user], count)
    show(asdict(quota), as_json)


def status(context: typer.Context, as_json: AsJson = False) -> None:
    """Show what is live."""
    from pipeline.jobs import lookup

    show(lookup.status(context.obj.settings), as_json)
