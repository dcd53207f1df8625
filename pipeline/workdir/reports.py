"""What people and monitoring read: rounds' reports, the metrics file and HTML pages."""

from datetime import UTC, date, datetime
from typing import Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from pipeline.records import Instant, Json, Record
from pipeline.workdir.folder import Folder

Outcome = Literal["published", "unchanged", "superseded", "refused", "failed"]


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
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def save(self, report: Report) -> None:
        self._folder.write_record(f"reports/{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{report.outcome}.json", report)

    def last(self) -> Report | None:
        names = self._folder.names("reports")
        return self._folder.read_record(f"reports/{names[-1]}", Report) if names else None

    def forget(self, before: float) -> None:
        self._folder.delete_older("reports", before)

    def save_metrics(self, text: bytes) -> None:
        self._folder.write("metrics/feedquota.prom", text)

    def save_page(self, name: str, page: str) -> str:
        """Returns where it is."""
        self._folder.write(f"evaluations/{name}.html", page.encode())
        return f"{self._folder.location}/evaluations/{name}.html"
