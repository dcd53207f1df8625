"""What people and monitoring read: rounds' reports, the metrics file and HTML pages."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from pipeline.errors import InputError
from pipeline.workdir.erasures import REDACTED, Erased, Erasures
from pipeline.workdir.folder import Folder
from pipeline.workdir.round_report import Report

_QUOTED = re.compile(r'"([^"]+)"')  # how an error shows a value from the log
_HELD = "Publishing is on hold"  # such an error repeats the hold's reason
_CUT_AT = 40  # by sql/bad_values.sql


class Reports:
    def __init__(self, folder: Folder, erasures: Erasures) -> None:
        self._folder, self._erasures = folder, erasures

    def save(self, report: Report) -> None:
        if report.error and _QUOTED.search(report.error):
            try:
                self._erasures.look_again()
                error = _without(self._erasures.after(0), report.error)
            except InputError:  # there is no telling who is on a damaged list
                error = _QUOTED.sub('"..."', report.error)
            report = report.changed(error=error)
        self._folder.write_record(f"reports/{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{report.outcome}.json", report)

    def last(self) -> Report | None:
        names = self._folder.names("reports")
        return self._read(names[-1]) if names else None

    def refusals(self) -> dict[str, str]:
        """The versions that the checks refused, each with what they found."""
        reports = (self._read(name) for name in self._folder.names("reports") if name.endswith("-refused.json"))
        findings = {}
        for report in filter(None, reports):
            first, *others = (report.error or "?").splitlines()
            # A round that met a hold or a full Redis was refused too, but not for its quotas.
            if report.version and first.startswith(f"Refused {report.version}"):
                findings[report.version] = " ".join(others[:-1])  # the last line is the way out
        return findings

    def redact(self, erased: Erased, *, dry_run: bool = False) -> int:
        """Take the users out of the errors that quote them. Returns how many reports did."""
        count = 0
        for name in self._folder.names("reports"):
            try:
                report = self._folder.read_record(f"reports/{name}", Report)
            except InputError:  # there is no telling whom it names
                count += 1
                if not dry_run:
                    self._folder.delete(f"reports/{name}")
                continue
            if report and report.error and (error := _without(erased, report.error)) != report.error:
                count += 1
                if not dry_run:
                    self._folder.write_record(f"reports/{name}", report.changed(error=error))
        return count

    def forget(self, before: float) -> None:
        self._folder.delete_older("reports", before)

    def save_metrics(self, text: bytes) -> None:
        file = "metrics/feedquota.prom"
        try:
            self._folder.write(file, text)
        except OSError:
            # On a full disk the old file's room is all there is, and no file is better than one that says all is well.
            with suppress(OSError):
                self._folder.delete(file)
            self._folder.write(file, text)

    def save_page(self, name: str, page: str) -> str:
        """Returns where it is."""
        self._folder.write(f"evaluations/{name}.html", page.encode())
        return f"{self._folder.location}/evaluations/{name}.html"

    def _read(self, name: str) -> Report | None:
        return self._folder.read_if_sound(f"reports/{name}", Report)


def _without(erased: Erased, error: str) -> str:
    def redacted(quoted: re.Match[str]) -> str:
        may_be_erased = len(quoted[1]) == _CUT_AT or erased.instants_of([quoted[1]]).any()
        return f'"{REDACTED}"' if may_be_erased else quoted[0]

    if not len(erased):
        return error
    return erased.without_words(error) if error.startswith(_HELD) else _QUOTED.sub(redacted, error)
