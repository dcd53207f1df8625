"""Reads one feed's config: its TOML files, overridden by FEEDQUOTA_SECTION__KEY variables."""

import os
import re
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from pipeline.config.layers import Values, combined, has, read_layers
from pipeline.config.settings import FEED_PATTERN, Settings, problems_in
from pipeline.errors import InputError
from pipeline.section import Section, merged

DEFAULT_FILE = Path("feedquota.toml")
CONFIG_VARIABLE = "FEEDQUOTA_CONFIG"
_PREFIX = "FEEDQUOTA_"

Given = TypeVar("Given", bound=Section)


class _Environment(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_nested_delimiter="__")


def config_file(given: Path | None = None) -> Path | None:
    """The given file, else the one in FEEDQUOTA_CONFIG, else ./feedquota.toml if there is one."""
    named = given or os.environ.get(CONFIG_VARIABLE) or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    return Path(named).absolute() if named else None


def load_settings(path: Path | None = None, *, environment: bool = True) -> Settings:
    path = config_file(path)
    if path and path.is_dir():
        raise InputError(f"{path} is a folder of feeds. Choose one with `feedquota --config {path}/FILE`.")
    layers = read_layers(path) if path else {}
    values = merged(_defaults(path, layers[path]), combined(layers)) if path else {}
    overrides = _read_environment() if environment else {}
    _refuse_shared_overrides(overrides, path, values)
    try:
        return Settings(**merged(values, overrides))
    except ValidationError as error:
        files = (_file_that_sets(problem["loc"], layers) or path or "Settings" for problem in error.errors())
        raise InputError(*map("{}: {}".format, files, problems_in(error))) from None


def read_overrides(name: str, kind: type[Given]) -> Given:
    """One section as the environment alone sets it."""
    try:
        return kind(**_read_environment().get(name, {}))
    except ValidationError as error:
        raise InputError(*(f"{_PREFIX}{name.upper()}: {problem}" for problem in problems_in(error))) from None


def _defaults(path: Path, own: Values) -> Values:
    name = own.get("feed")
    workdir = os.path.normpath(path.parent / "var")
    if isinstance(name, str) and re.fullmatch(FEED_PATTERN, name):
        # Beside var, which may be the workdir of a feed without a name.
        return {"workdir": f"{workdir}-{name}", "redis": {"namespace": name}}
    return {"workdir": workdir}


def _file_that_sets(keys: tuple[int | str, ...], layers: dict[Path, Values]) -> Path | None:
    return next((file for file, values in layers.items() if keys and has(values, keys)), None)


def _refuse_shared_overrides(overrides: Values, path: Path | None, values: Values) -> None:
    for keys in (("workdir",), ("redis", "namespace")):
        if "feed" in values and has(overrides, keys):
            raise InputError(
                f"{path}: {_PREFIX}{'__'.join(keys).upper()} is set, and would give every feed the same {keys[-1]}. "
                f"Unset it, and write {'.'.join(keys)} in this file."
            )


def _read_environment() -> Values:
    for name in os.environ:
        section = name.removeprefix(_PREFIX).partition("__")[0].lower()
        if name.startswith(_PREFIX) and "__" in name and section not in Settings.model_fields:
            raise InputError(f"{name} is set, but there is no section [{section}]. Correct or unset it.")
    try:
        overrides = EnvSettingsSource(_Environment)()
    except SettingsError as error:
        raise InputError(f"A {_PREFIX} variable is not valid JSON: {error}.") from None
    for key in ("feed", "extends"):
        if key in overrides:
            raise InputError(
                f"{_PREFIX}{key.upper()} is set, but only a file can set {key}. "
                f"Unset it, and choose the feed's file with --config or {CONFIG_VARIABLE}."
            )
    return overrides
