"""Finds the table that has each context's column: the log, or else [users]."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from pipeline.config import Settings
from pipeline.config.tables import Names, listed
from pipeline.errors import InputError
from pipeline.logs.fields import Fields
from pipeline.logs.joined import JoinedTable
from pipeline.logs.log import ClickLog
from pipeline.logs.partitions import Partition


class Located(NamedTuple):
    in_log: dict[str, Names]
    in_users: dict[str, Names]


def locate(
    context: Mapping[str, Names], log: ClickLog, partitions: Collection[Partition], settings: Settings
) -> Located:
    if context and not partitions:
        raise InputError(f"{log.name} has no rows to read [context] from up to {log.cutoff.day}. Choose another day.")
    tables = {log.name: list(log.source.read(partitions)) if context else []}
    in_log = _among(context, tables[log.name])
    others = {name: columns for name, columns in context.items() if name not in in_log}
    if others and settings.users.source:
        users = JoinedTable(log.spark, settings.users)
        tables[users.name] = users.parts()
        in_users = _among(others, tables[users.name])
    else:
        in_users = {}
    for name in (name for name in others if name not in in_users):
        wanted = '" or "'.join(map(str, listed(context[name])))
        present = (f"{table} has: {', '.join(parts[0].names)[:300]}." for table, parts in tables.items() if parts)
        or_users = "" if settings.users.source else ", or name the table that has it under [users]"
        raise InputError(f'context.{name}: no table has all the columns of "{wanted}". Correct it{or_users}.', *present)
    return Located(in_log, in_users)


def _among(context: Mapping[str, Names], parts: list[Fields]) -> dict[str, Names]:
    """Those that any of the table's files have, since a column may have been added lately."""
    return {
        name: columns
        for name, columns in context.items()
        if any(fields.has(column) for fields in parts for column in listed(columns))
    }
