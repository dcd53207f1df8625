"""The [spark] section."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import field_validator

from pipeline.section import Section


class SparkSettings(Section):
    master: str = "local[*]"
    log_level: Literal["OFF", "ERROR", "WARN", "INFO", "DEBUG"] = "OFF"
    conf: dict[str, str] = {}

    @field_validator("conf", mode="before")
    @classmethod
    def _flatten(cls, conf: Any) -> Any:
        """Join nested keys with dots. TOML reads an unquoted spark.driver.memory as nested tables."""
        return dict(_dotted(conf)) if isinstance(conf, dict) else conf


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, str(value).lower() if isinstance(value, bool) else str(value)
