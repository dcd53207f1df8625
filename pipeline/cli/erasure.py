"""The command that honours deletion requests."""

import json
from typing import Annotated

import typer

from pipeline.cli.common import AsJson, show


def erase(
    context: typer.Context,
    users: Annotated[list[str] | None, typer.Argument(metavar="[USER]...", help="User ids.")] = None,
    file: Annotated[
        str | None, typer.Option("--file", metavar="FILE", help="One id a line, or CSV with a user_id column.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be removed.")] = False,
    restart_list: Annotated[
        bool, typer.Option("--restart-list", help="The list of erased users is lost, and these are all of them.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Remove users from Redis and the workdir, and never use their clicks so far again. It cannot be undone."""
    from pipeline.operations.erase import erase
    from pipeline.operations.user_lists import users_to_erase

    feed = context.obj.feed
    ids = users_to_erase(users or [], file, feed.settings.clicks.columns.by_role()["user_id"])
    removed = erase(feed, ids, dry_run=dry_run, restart_list=restart_list)
    show(removed, as_json)
    context.obj.reply(json.dumps(removed))
