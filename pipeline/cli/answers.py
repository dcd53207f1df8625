"""Runs a command for a scheduler's task, which needs an answer or an error, and not an exit code."""

import io
import sys
from contextlib import redirect_stdout

import typer

from pipeline.cli.common import Invocation
from pipeline.errors import FeedquotaError, InputError
from pipeline.files.diagnosis import explain_storage_errors

# typer exports only this subclass, and its releases take the class from different packages.
[_UsageError] = typer.BadParameter.__bases__


def answer(app: typer.Typer, arguments: list[str], invocation: Invocation) -> str:
    """Run the command, and return what it replied, or else what it printed."""
    output = _Recorder()
    try:
        with explain_storage_errors(), redirect_stdout(output):
            exit_code = app(arguments, prog_name="feedquota", obj=invocation, standalone_mode=False)
    except _UsageError as error:  # type: ignore[misc]
        raise InputError(error.format_message()) from None
    if exit_code:
        raise FeedquotaError("The command failed, and printed:", *output.getvalue().splitlines())
    return output.getvalue().rstrip("\n") if invocation.result is None else invocation.result


class _Recorder(io.StringIO):
    """Keeps what is printed, and passes it on."""

    def __init__(self) -> None:
        super().__init__()
        self._stdout = sys.stdout

    def write(self, text: str) -> int:
        written = super().write(text)
        self._stdout.write(text)
        return written

    def flush(self) -> None:
        self._stdout.flush()
