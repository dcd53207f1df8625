"""What people and monitoring read: rounds' reports, the metrics file and HTML pages."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from pipeline.errors import InputError
from pipeline.records import Instant, Json, Record
from pipeline.workdir.erasures import REDACTED, Erased, Erasures
from pipeline.workdir.folder import Folder

Outcome = Literal["published", "unchanged", "superseded", "refused", "failed"]

_QUOTED = re.compile(r'"([^"]+)"')  # how an error shows a value from the log
_HELD = "Publishing is on hold"  # such an error repeats the hold's reason
_CUT_AT = 40  # by sql/bad_values.sql


class Report(Record):
    """How a round ended. One that ended before it had quotas has only the outcome and the error."""

    outcome: Outcome
    version: str | None = None
    day: date | None = None
    cutoff: Instant | None = None
    users: int | None = None
    bundle: str | None = None
    rows: int | None = None
    rejects: dict[str, int] = {}
    users_scored: int | None = None
    users_reused: int | None = None
    shares: dict[str, float] = {}
    served_shares: dict[str, float] = {}
    seconds: dict[str, float] = {}  # by stage
    warnings: list[str] = []
    error: str | None = None
    finished: float

    @model_serializer(mode="wrap")
    def _only_what_is_known(self, serialise: SerializerFunctionWrapHandler) -> Json:
        return {key: value for key, value in serialise(self).items() if key in self.model_fields_set}

    def as_printed(self) -> Json:
        return self.model_dump(mode="json", exclude={"finished"})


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
