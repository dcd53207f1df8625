"""Which feeds get DAGs: the one in the file that FEEDQUOTA_CONFIG names, or all in the folder that it names."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.config import Settings, config_file, load_settings
from pipeline.config.folder import load_folder
from pipeline.errors import InputError, printable
from pipeline.scheduling.options import task_defaults, upstream_asset

_log = logging.getLogger(__name__)

Feeds = dict[Path | None, Settings]  # by config file; None where variables give every setting


def feeds() -> Feeds:
    """The feeds that can run. Raising for another would take every DAG of the calling file out of the schedule."""
    valid, problems = _examine()
    if not valid:
        raise InputError(*problems)
    for problem in problems:
        _log.warning("Warning: a feed is left out. %s", printable(problem))
    return valid


def check_feeds() -> None:
    """Raise the errors of the feeds that `feeds` leaves out."""
    _, problems = _examine()
    if problems:
        raise InputError(*problems)


def _examine() -> tuple[Feeds, list[str]]:
    config = config_file()
    loaded: Mapping[Any, Settings]
    if config and config.is_dir():
        loaded, problems = load_folder(config)
    else:
        loaded, problems = {config: load_settings()}, []
    valid: Feeds = {}
    for file, settings in loaded.items():
        try:
            task_defaults(settings)
            upstream_asset(settings)
        except InputError as error:
            problems.append(f"{file or 'Settings'}: {error}")
        else:
            valid[file] = settings
    return valid, problems
