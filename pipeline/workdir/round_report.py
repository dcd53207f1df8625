"""How a round ended, as the workdir keeps it and `run` prints it."""

from datetime import date
from typing import Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from pipeline.errors import Cause
from pipeline.records import Instant, Json, Record

Outcome = Literal["published", "unchanged", "superseded", "refused", "failed"]


class Report(Record):
    """How a round ended. One that ended before it had quotas has only the outcome, the cause and the error."""

    outcome: Outcome
    version: str | None = None
    day: date | None = None
    cutoff: Instant | None = None
    users: int | None = None
    bundle: str | None = None
    rows: int | None = None
    repeats: int | None = None  # those of the rows that repeat a click
    rejects: dict[str, int] = {}
    users_scored: int | None = None
    users_reused: int | None = None
    shares: dict[str, float] = {}
    served_shares: dict[str, float] = {}
    seconds: dict[str, float] = {}  # by stage
    warnings: list[str] = []
    monthly_ratios: dict[str, float] = {}  # of the clicks, the users and each token's share, to four weeks earlier
    findings: list[str] = []  # for which the checks refused it. They name no user
    last_clean: str | None = None  # the last version that had none of what they found
    cause: Cause | None = None  # if it was refused, or failed
    error: str | None = None
    finished: float

    @model_serializer(mode="wrap")
    def _only_what_is_known(self, serialise: SerializerFunctionWrapHandler) -> Json:
        return {key: value for key, value in serialise(self).items() if key in self.model_fields_set}

    def as_printed(self) -> Json:
        return self.model_dump(mode="json", exclude={"cause", "finished"})
