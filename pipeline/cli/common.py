"""What commands share: the settings, option types and the way results are printed."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from pipeline.cutoff import Cutoff, yesterday
from pipeline.errors import InputError, printable
from pipeline.feed import Feed
from pipeline.files.spelling import has_scheme


@dataclass
class Invocation:
    config: Path | None = None
    result: str | None = None

    @cached_property
    def feed(self) -> Feed:
        return Feed.open(self.config)

    def end_of(self, day: date | None) -> Cutoff:
        zone = self.feed.settings.timezone
        return Cutoff.after(day or yesterday(zone), zone)

    def reply(self, text: str) -> None:
        """Set what a scheduler's task gets from this command, in place of all that it prints."""
        self.result = text

    def reply_nothing(self, reason: Exception) -> None:
        """End well, although there was nothing to do."""
        print(reason, file=sys.stderr)
        self.reply("")


def _parse_day(text: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        day = date.min
    if not 1970 <= day.year <= 9000:
        raise typer.BadParameter(f'"{printable(text)}" is not a day. Write it as YYYY-MM-DD.')
    return day


def day_option(name: str, description: str) -> Any:
    return typer.Option(name, parser=_parse_day, metavar="DAY", help=description)


def local_path(text: str | Path) -> Path:
    """Parse an argument that cannot be a URI, of which Path would make a local folder."""
    if has_scheme(str(text)):
        raise typer.BadParameter("Give a path on the local disk, and not a URI.")
    return Path(text)


def named_numbers(pairs: list[str], form: str) -> dict[str, float]:
    numbers = {}
    for pair in pairs:
        match = re.fullmatch(r"(.+)=(\d{1,9}(?:\.\d+)?)%?", pair)
        if match is None or match[1] in numbers:
            raise InputError(f'Cannot read "{pair}". Write it as {form}, and each name once.')
        numbers[match[1]] = float(match[2])
    return numbers


AllowDrift = Annotated[
    bool, typer.Option("--allow-drift", help="Publish even if volume, users or shares have drifted.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Rehearsal = Annotated[
    bool, typer.Option("--rehearsal", help="Count each version as live from its cutoff, to try a past log.")
]
Day = Annotated[date | None, day_option("--day", "Use clicks up to the end of this day. By default, yesterday.")]
Through = Annotated[date | None, day_option("--through", "The last day to use. By default, yesterday.")]
FirstTestDay = Annotated[date, day_option("--from", "The first test day.")]
LastTestDay = Annotated[date, day_option("--to", "The last test day, included.")]


def say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n")


def show(result: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result, default=str))
        return
    width = max(map(len, result)) + 2
    for key, value in result.items():
        print(f"{printable(key):{width}}{cell(value)}")


def show_rows(rows: Iterable[Mapping[str, Any]], as_json: bool = False) -> None:
    rows = list(rows)
    if as_json:
        print(json.dumps(rows, default=str))
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for key in rows[0] if rows else ["none yet"]:
        table.add_column(printable(key), overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row.values()))
    console = Console(markup=False, highlight=False, emoji=False)  # users' text is never read as markup
    if not console.is_terminal:
        console.width = 240  # a pipe gets whole lines
    console.print(table)


def show_tables(*tables: Iterable[Mapping[str, Any]]) -> None:
    for rows in tables:
        show_rows(rows)
        print()


def cell(value: Any) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:z,.4f}".rstrip("0").rstrip(".")
        case Mapping():
            return ", ".join(f"{printable(str(key))} {cell(item)}" for key, item in value.items()) or "-"
        case list():
            return ", ".join(map(cell, value)) or "-"
    return printable(str(value))
