"""Commands for the engineer on call."""

import getpass
import json
from collections import Counter
from dataclasses import asdict
from typing import Annotated

import typer

from feedquota_client.rounding import LARGEST_COUNT
from pipeline.cli.common import AsJson, named_numbers, show, show_rows
from pipeline.errors import InputError
from pipeline.operations import recovery
from pipeline.operations.explain import explain as explain_quota
from pipeline.operations.lookup import get_quotas
from pipeline.records import Json


def get(
    context: typer.Context,
    user: Annotated[str, typer.Argument(help="The user id.")],
    count: Annotated[
        int | None, typer.Option(min=0, max=LARGEST_COUNT, help="Places on the page. By default, the page size.")
    ] = None,
    request_id: Annotated[str | None, typer.Option(metavar="ID", help="Gives the page a draw of its own.")] = None,
    available: Annotated[
        list[str] | None, typer.Option(metavar="SLOT=N", help="A slot in short supply. May be repeated.")
    ] = None,
    in_context: Annotated[
        list[str] | None,
        typer.Option("--context", metavar="NAME=VALUE", help="What is known of the request. May be repeated."),
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add the clicks, probabilities and rules.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a user's quota, as the mixing service gets it."""
    supply = {slot: int(number) for slot, number in named_numbers(available or [], "SLOT=N").items()}
    values = _named_values(in_context or [])
    [quota] = get_quotas(context.obj.feed, [user], count, request_id, values)
    if unknown := sorted(supply.keys() - quota.counts.keys() if quota.counts else ()):
        raise InputError(f'--available: "{unknown[0]}" is not a slot. Name one of: {", ".join(quota.counts)}.')
    quota = quota.within(supply)
    hidden = {"_caps"} if supply else {"_caps", "unfilled"}
    shown = {key: value for key, value in asdict(quota).items() if key not in hidden}
    if not explain:
        show(shown, as_json)
        return

    why = explain_quota(context.obj.feed, quota, request_id, values)
    if as_json:
        show(shown | why, as_json)
        return
    _show_explained(shown, why)


def _named_values(pairs: list[str]) -> dict[str, str]:
    values = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals) or name in values:
            raise InputError(f'Cannot read "{pair}". Write it as NAME=VALUE, and each name once.')
        values[name] = value
    return values


def _show_explained(quota: Json, why: Json) -> None:
    clicks = why["clicks"]
    rates = why.get("rates", {})
    by_token = dict(Counter(click["token"] for click in clicks).most_common())
    tables = ("trend", "multipliers", "rules", *(["rates"] if rates else []))
    show(quota | {key: value for key, value in why.items() if key not in tables} | {"clicks": by_token}, False)
    if why["multipliers"]:
        print()
        show_rows(
            {"multiplied, in this order, for": one["step"], "by": one["factors"] or f"1, since {one['reason']}"}
            for one in why["multipliers"]
        )
    if why["rules"]:
        print()
        show_rows(
            {"slot": slot, "share": quota["shares"][slot], **rule, "count": quota["counts"][slot]}
            for slot, rule in why["rules"].items()
        )
    if rates:
        print("\nThe shares come from these rates, which lean toward everybody's. Older days count less:")
        show_rows({"slot": slot, **found} for slot, found in rates.items())
    if clicks and why["rules"]:
        print(f"\nThe latest of {len(clicks)} clicks:")
        show_rows(clicks[-10:])


def status(context: typer.Context, as_json: AsJson = False) -> None:
    """Show what is live."""
    from pipeline.operations.status import status

    show(status(context.obj.feed), as_json)


def versions(context: typer.Context, as_json: AsJson = False) -> None:
    """List the versions in the workdir, whose files are checked only when one is restored."""
    from pipeline.operations.status import versions

    show_rows(versions(context.obj.feed), as_json)


def rollback(
    context: typer.Context,
    to: Annotated[str | None, typer.Option(metavar="VERSION", help="By default, the previous version.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for whoever meets the hold.")] = None,
    by: Annotated[str | None, typer.Option(help="Who. By default, your login name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make an earlier version live, and hold publishing until `resume`."""
    with recovery.recovering(context.obj.feed) as redis:
        if "hold" not in context.meta:  # it outlasts a restart, by when another version may be the previous one
            context.meta["hold"] = redis.prepare_rollback(to=to, by=by or getpass.getuser(), reason=reason)
        redis.rollback(context.meta["hold"])
    status(context, as_json)


def resume(context: typer.Context, as_json: AsJson = False) -> None:
    """Lift the hold, so that the next round goes live."""
    with recovery.recovering(context.obj.feed) as redis:
        redis.resume()
    status(context, as_json)


def publish(context: typer.Context, as_json: AsJson = False) -> None:
    """Refill an emptied or damaged Redis with what was last live, hold included."""
    with recovery.recovering(context.obj.feed) as redis:
        redis.refill()
    status(context, as_json)


def verify(context: typer.Context, as_json: AsJson = False) -> None:
    """Compare every user in Redis with the record. Exits 3 if they differ."""
    show(recovery.verify(context.obj.feed), as_json)


def claim(context: typer.Context, as_json: AsJson = False) -> None:
    """Take over the Redis namespace from the workdir that owns it, which can then no longer publish there."""
    show(recovery.claim(context.obj.feed), as_json)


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
    names = [str(name) for name in feed.settings.clicks.columns.by_role()["user_id"]]
    ids = users_to_erase(users or [], file, names)
    removed = erase(feed, ids, dry_run=dry_run, restart_list=restart_list)
    show(removed, as_json)
    context.obj.reply(json.dumps(removed))
