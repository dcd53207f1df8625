"""Writes what `init` has found as TOML, with each setting's reason beside it."""

import json
import re
from collections import defaultdict
from typing import Any

from pipeline import shipped
from pipeline.errors import printable
from pipeline.logs.proposing.proposal import Found
from pipeline.operations.first_config import FirstConfig

_KEEP_THEIR_HINTS = ("clicks", "spark.conf")  # the other tables of the template are replaced whole


def filled_template(config: FirstConfig) -> str:
    text = shipped.CONFIG_TEMPLATE.read_text(encoding="utf-8")
    tables = _tables(config)
    for name, entries in tables.items():
        text = _with_table(text, name, entries)
    doubts = "".join(f"# To check: {printable(doubt)}\n" for doubt in config.doubts)
    return f"{doubts}\n{text}" if doubts else text


def tables_alone(config: FirstConfig) -> str:
    return "\n".join(f"[{name}]\n{_entries(entries)}" for name, entries in _tables(config).items())


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {as_toml(inner)}" for key, inner in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _tables(config: FirstConfig) -> dict[str, dict[str, Found]]:
    tables = defaultdict[str, dict[str, Found]](dict)
    for section, entries in config.sections.items():
        for key, found in entries.items():
            inner, dot, name = key.partition(".") if section in ("clicks", "items") else ("", "", "")
            tables[f"{section}.{inner}" if dot else section][name if dot else key] = found
    return tables


def _with_table(text: str, name: str, entries: dict[str, Found]) -> str:
    """Put the entries under the table's heading, which the template may have only as a comment."""

    def filled(table: re.Match[str]) -> str:
        lines = table["lines"].splitlines(keepends=True) if name in _KEEP_THEIR_HINTS else []
        hints = (line for line in lines if line.removeprefix("# ").partition(" = ")[0] not in entries)
        return table["heading"] + _entries(entries) + "".join(hints)

    return re.sub(rf"(?m)^(?:# )?(?P<heading>\[{re.escape(name)}\].*\n)(?P<lines>(?:.+\n)*)", filled, text, count=1)


def _entries(entries: dict[str, Found]) -> str:
    return "".join(
        f"{_key(key)} = {as_toml(value)}   # {printable(reason)}\n" for key, (value, reason) in entries.items()
    )


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_]+", key) else as_toml(key)
