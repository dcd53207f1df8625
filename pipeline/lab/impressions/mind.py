"""Reads the MIND format: news.tsv and behaviors.tsv, in a folder or in any below it."""

from collections.abc import Callable, Container
from datetime import datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from pipeline.cutoff import epoch_ms
from pipeline.errors import InputError
from pipeline.lab.impressions.bad_lines import numbered_lines, tolerate
from pipeline.lab.impressions.log import Tables
from pipeline.logs.listing import list_files


def read_mind(folder: str, zone: ZoneInfo, max_bad_share: float) -> Tables:
    news = _parse(folder, "news.tsv", 8, _article, max_bad_share)
    items = pd.DataFrame(news, columns=["item_id", "modality", "text"]).assign(published=None)
    behaviors = _parse(folder, "behaviors.tsv", 5, partial(_impression, set(items.item_id), zone), max_bad_share)
    lists = pd.DataFrame(behaviors, columns=["list_id", "user_id", "time", "history", "item_id", "clicked"])
    shown = lists.drop(columns="history").explode(["item_id", "clicked"], ignore_index=True).astype({"clicked": bool})
    # A later list's history repeats the first one's, and any clicks since are in the log with their times.
    first_lists = lists.sort_values(["time", "list_id"]).drop_duplicates("user_id")
    earlier = first_lists[["user_id", "history"]].explode("history", ignore_index=True).dropna()
    return Tables(shown.assign(duration=float("nan")), items, earlier=earlier.rename(columns={"history": "item_id"}))


def _parse(folder: str, name: str, width: int, parse: Callable[[list[str]], Any], max_bad_share: float) -> list[Any]:
    files = [file for file in list_files(folder) if file.uri.lower().removesuffix(".gz").endswith(f"/{name}")]
    if not files:
        raise InputError(f"{folder} holds no {name}. Point lab.path at a folder in the MIND format.")
    parsed, faults = [], []
    for file in files:
        for number, line in numbered_lines(file.uri):
            try:
                if line.strip():
                    parsed.append(parse(_fields(line, width)))
            except ValueError as fault:
                faults.append(f"{file.uri}, line {number}: {fault}")
    tolerate(faults, len(faults), len(faults) + len(parsed), max_bad_share)
    return parsed


def _fields(line: str, width: int) -> list[str]:
    """Split a line at its tabs, not as CSV: titles hold bare quotes. Empty fields past `width` are trailing tabs."""
    fields = [field.strip() for field in line.split("\t")]
    return fields if any(fields[width:]) else fields[:width]


def _article(fields: list[str]) -> tuple[str, str, str]:
    if not 4 <= len(fields) <= 8:
        raise ValueError(f"it has {len(fields)} tab-separated fields, not 8")
    item_id, category, _, title, *_ = fields
    if not (item_id and category):
        raise ValueError("it has no id or no category")
    return item_id, category, title


def _impression(known: Container[str], zone: ZoneInfo, fields: list[str]) -> tuple[Any, ...]:
    if len(fields) != 5:
        raise ValueError(f"it has {len(fields)} tab-separated fields, not 5")
    number, user_id, when, history, shown = fields
    if not (user_id and shown):
        raise ValueError("it has no user or shows nothing")
    item_ids, clicked = [], []
    for entry in shown.split():
        item_id, _, label = entry.rpartition("-")
        if label not in ("0", "1"):
            raise ValueError(f'"{entry[:40]}" does not end in -0 or -1. A test file without labels cannot be used')
        if item_id not in known:
            raise ValueError(f'"{item_id[:40]}" is not in news.tsv')
        item_ids.append(item_id)
        clicked.append(label == "1")
    time = _time(when, zone)
    return f"{time}/{number}", user_id, time, history.split(), item_ids, clicked  # each file counts from 1


def _time(text: str, zone: ZoneInfo) -> int:
    try:
        time = datetime.strptime(text, "%m/%d/%Y %I:%M:%S %p") if "/" in text else datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f'"{text[:40]}" is not a time like 11/15/2019 8:55:22 AM') from None
    return epoch_ms(time if time.tzinfo else time.replace(tzinfo=zone))
