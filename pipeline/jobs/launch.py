"""What a scheduler's task waits for, and how it runs a job through the configured launcher."""

import secrets
import subprocess
from datetime import UTC, date, datetime
from pathlib import Path

from pyarrow import fs

from pipeline import shipped
from pipeline.config import Settings, config_file
from pipeline.cutoff import end_of_day
from pipeline.errors import FeedquotaError, InputError, Refused
from pipeline.folder import locate
from pipeline.workdir import Workdir


def clicks_are_ready(settings: Settings, day: date) -> bool:
    """By the day's marker where one is configured, and otherwise by the clock."""
    waited = datetime.now(UTC) - end_of_day(day, settings.timezone)
    if settings.clicks.ready_marker is None:
        return waited >= settings.clicks.delay
    marker = settings.clicks.ready_marker.replace("{day}", str(day)).replace("{day_nodash}", f"{day:%Y%m%d}")
    files, path = locate(marker)
    return waited.total_seconds() >= 0 and files.get_file_info(path).type != fs.FileType.NotFound


def round_is_live(settings: Settings, day: date) -> bool:
    """Whether the live version has all of the day's clicks."""
    live = next(Workdir(settings.workdir).swaps(), None)
    return live is not None and datetime.fromisoformat(live["cutoff"]) >= end_of_day(day, settings.timezone)


def launch(settings: Settings, *arguments: str) -> str:
    """Run `feedquota ARGUMENTS` through airflow.launcher, and return its result or raise its error.

    The answer comes through the workdir: a driver on a cluster has no stdout or exit code that we could see.
    """
    launcher, reply_to = settings.airflow.launcher, secrets.token_hex(8)
    script = [] if Path(launcher[-1]).name == "feedquota" else [str(shipped.ENTRY_SCRIPT)]
    config = ["--config", str(path)] if (path := config_file()) else []
    try:
        exit_code = subprocess.call([*launcher, *script, *config, "--reply-to", reply_to, *arguments])
    except OSError as error:
        raise InputError(f"Cannot start {launcher[0]}: {error.strerror}. Check airflow.launcher.") from error
    reply = Workdir(settings.workdir).take_reply(reply_to)
    if reply is None:
        raise FeedquotaError(
            f"{launcher[0]} exited with {exit_code} and left no reply in {settings.workdir}. "
            "Read its output above, and check that the driver shares this workdir."
        )
    if reply["exit_code"]:
        raise {kind.exit_code: kind for kind in (FeedquotaError, InputError, Refused)}[reply["exit_code"]](
            reply["text"]
        )
    return reply["text"]
