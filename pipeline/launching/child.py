"""A launcher's process, with all that it starts: its own children, and an application on YARN."""

import logging
import re
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from pipeline.errors import InputError

_log = logging.getLogger(__name__)

_SUBMITTED = re.compile(r"Submit(?:ting|ted) application (application_\d+_\d+)")
_YARN_CLI = "org.apache.hadoop.yarn.client.cli.ApplicationCLI"  # Spark has it, on machines without Hadoop's `yarn`
_YARN_SECONDS = 60
_GRACE_SECONDS = 3


class Child:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._program = command[0]
        self._application = ""  # its id on YARN, once spark-submit has printed it
        try:
            self._process = subprocess.Popen(
                command, env=environment, stderr=subprocess.PIPE, text=True, errors="replace"
            )
        except OSError as error:
            raise InputError(f"Cannot start {command[0]}: {error.strerror}. Check airflow.launcher.") from error
        self._relay = threading.Thread(target=self._pass_on_stderr, daemon=True)
        self._relay.start()

    def wait(self) -> int:
        exit_code = self._process.wait()
        self._relay.join(_GRACE_SECONDS)  # something that it left running may hold the pipe open
        return exit_code

    def stop(self) -> None:
        family = self._family()  # now, since a process that loses its parent can no longer be told from others
        try:
            if self._application:
                self._kill_application()
        finally:
            family |= self._family()
            for process in family:
                with suppress(psutil.Error):
                    process.terminate()
            for process in psutil.wait_procs(family, _GRACE_SECONDS)[1]:
                with suppress(psutil.Error):
                    process.kill()
            self._process.poll()

    def _family(self) -> set[psutil.Process]:
        if self._process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                child = psutil.Process(self._process.pid)
                return {child, *child.children(recursive=True)}
        return set()

    def _pass_on_stderr(self) -> None:
        assert self._process.stderr
        with self._process.stderr as lines:
            for line in lines:
                if submitted := _SUBMITTED.search(line):
                    self._application = submitted[1]
                with suppress(OSError, ValueError):  # the child would block on a pipe that nobody reads
                    print(line, end="", file=sys.stderr)

    def _kill_application(self) -> None:
        """Kill it on YARN while spark-submit still runs, so that it sees the end and deletes what it had uploaded."""
        beside = Path(shutil.which(self._program) or self._program).with_name("spark-class")
        command = [shutil.which(beside) or "spark-class", _YARN_CLI, "application", "-kill", self._application]
        try:
            subprocess.run(command, capture_output=True, timeout=_YARN_SECONDS, check=True)
        except (OSError, subprocess.SubprocessError):
            _log.warning("Warning: could not stop the job. Run `yarn application -kill %s`.", self._application)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
