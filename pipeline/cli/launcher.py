"""Runs a command in another process, through the configured launcher."""

import secrets
import subprocess
from pathlib import Path

from pipeline import shipped
from pipeline.errors import FeedquotaError, InputError, Refused
from pipeline.feed import Feed

_ERRORS = {kind.exit_code: kind for kind in (FeedquotaError, InputError, Refused)}


def launch(feed: Feed, *arguments: str) -> str:
    """Run `feedquota ARGUMENTS` through airflow.launcher, and return its result or raise its error.

    The answer comes through the workdir: a driver on a cluster has no stdout or exit code that we could see.
    """
    launcher, reply_to = feed.settings.airflow.launcher, secrets.token_hex(8)
    script = [] if Path(launcher[-1]).name == "feedquota" else [str(shipped.ENTRY_SCRIPT)]
    config = ["--config", str(feed.config_file)] if feed.config_file else []
    try:
        exit_code = subprocess.call([*launcher, *script, *config, "--reply-to", reply_to, *arguments])
    except OSError as error:
        raise InputError(f"Cannot start {launcher[0]}: {error.strerror}. Check airflow.launcher.") from error
    reply = feed.workdir.replies.take(reply_to)
    if reply is None:
        raise FeedquotaError(
            f"{launcher[0]} exited with {exit_code} and left no reply in {feed.settings.workdir}. "
            "Read its output above, and check that the driver shares this workdir."
        )
    if reply.exit_code:
        raise _ERRORS[reply.exit_code](*reply.text.splitlines())
    return reply.text
