"""What people and monitoring read: rounds' reports, the metrics file and HTML pages."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pipeline.errors import InputError
from pipeline.workdir.erasures import Erasures, Redact
from pipeline.workdir.folder import CLOCK_TOLERANCE_SECONDS, Folder
from pipeline.workdir.round_report import Report

_TIME = "%Y%m%dT%H%M%S.%fZ"  # with which a report's name starts
_TICK = timedelta(microseconds=1)


class Reports:
    def __init__(self, folder: Folder, erasures: Erasures) -> None:
        self._folder, self._erasures = folder, erasures

    def save(self, report: Report) -> None:
        file = f"reports/{self._reserve_time():{_TIME}}-{report.outcome}.json"
        if report.error:
            self._erasures.write_error(lambda redact: self._folder.write_record(file, _redacted(report, redact)))
        else:
            self._folder.write_record(file, report)

    def last(self) -> Report | None:
        names = self._folder.names("reports")
        return self._read(names[-1]) if names else None

    def refusals(self) -> dict[str, str]:
        """The versions that the checks refused, each with what they found."""
        reports = (self._read(name) for name in self._folder.names("reports") if name.endswith("-refused.json"))
        checked = (report for report in reports if report and report.cause == "checks")
        return {report.version: " ".join(report.findings) for report in checked if report.version}

    def redact(self, redact: Redact, *, dry_run: bool = False) -> int:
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
            if report and (redacted := _redacted(report, redact)) != report:
                count += 1
                if not dry_run:
                    self._folder.write_record(f"reports/{name}", redacted)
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
        """Store an HTML page, and return where it is."""
        self._folder.write(f"evaluations/{name}.html", page.encode())
        return f"{self._folder.location}/evaluations/{name}.html"

    def _read(self, name: str) -> Report | None:
        report = self._folder.read_if_sound(f"reports/{name}", Report)
        return _with_cause(report) if report else None

    def _reserve_time(self) -> datetime:
        """Find a time after every other report's, and rename those that a wrong clock has dated in the future."""
        now = datetime.fromtimestamp(self._folder.probe_clock(), UTC)
        horizon = now + timedelta(seconds=CLOCK_TOLERANCE_SECONDS)
        time = now
        for name in self._folder.names("reports"):
            if name < f"{now:{_TIME}}" or (named := _time_in(name)) is None:
                continue
            if named > horizon:
                named = time
                self._folder.rename(f"reports/{name}", f"reports/{named:{_TIME}}-{name.partition('-')[2]}")
            time = named + _TICK
        return time


def _time_in(name: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(name.partition("-")[0], _TIME).replace(tzinfo=UTC)
    return None


def _redacted(report: Report, redact: Redact) -> Report:
    return report.changed(error=redact(report.error)) if report.error else report


def _with_cause(report: Report) -> Report:
    """Give a cause to a report of release 0.1 or 0.2, which had only the words of its error to tell it by."""
    if report.cause or not report.error:
        return report
    heading, *lines = report.error.splitlines()
    if report.findings or heading.startswith(f"Refused {report.version}"):
        return report.changed(cause="checks", findings=report.findings or lines[:-1])  # the last is the way out
    if report.outcome == "failed":
        return report.changed(cause="crash" if heading.isidentifier() else "unknown")
    if heading.startswith("Publishing is on hold"):
        return report.changed(cause="hold")
    return report.changed(cause="not_owner" if heading.startswith("The namespace") else "safeguard")
