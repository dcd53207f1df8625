"""Reads the config: a TOML file, overridden by FEEDQUOTA_SECTION__KEY variables."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from pipeline.config.settings import Settings, problems_in
from pipeline.errors import InputError
from pipeline.section import merged

DEFAULT_FILE = Path("feedquota.toml")
CONFIG_VARIABLE = "FEEDQUOTA_CONFIG"
_PREFIX = "FEEDQUOTA_"
_PATHS = (("workdir",), ("clicks", "path"), ("clicks", "ready_marker"), ("lab", "path"))


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_nested_delimiter="__")


def config_file(given: Path | None = None) -> Path | None:
    """The given file, else the one in FEEDQUOTA_CONFIG, else ./feedquota.toml if there is one."""
    named = given or os.environ.get(CONFIG_VARIABLE) or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    return Path(named).absolute() if named else None


def load_settings(path: Path | None = None, *, environment: bool = True) -> Settings:
    path = config_file(path)
    values = _read_file(path) if path else {}
    try:
        return Settings(**merged(values, _read_environment() if environment else {}))
    except ValidationError as error:
        raise InputError(*(f"{path or 'Settings'}: {problem}" for problem in problems_in(error))) from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        values = {"workdir": "var"} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. `feedquota init` writes a config.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    # Paths are relative to the file, so that a command means the same from any folder.
    for *section, key in _PATHS:
        table: Any = values.get(section[0]) if section else values
        if isinstance(table, dict) and isinstance(value := table.get(key), str) and value and "://" not in value:
            table[key] = os.path.normpath(path.parent / Path(value).expanduser())
    return values


def _read_environment() -> dict[str, Any]:
    for name in os.environ:
        section = name.removeprefix(_PREFIX).partition("__")[0].lower()
        if name.startswith(_PREFIX) and "__" in name and section not in Settings.model_fields:
            raise InputError(f"{name} is set, but there is no section [{section}]. Correct or unset it.")
    try:
        return EnvSettingsSource(_Environment)()
    except SettingsError as error:
        raise InputError(f"A {_PREFIX} variable is not valid JSON: {error}.") from None
