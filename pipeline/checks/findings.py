"""What the checks have to say about a version."""

from dataclasses import dataclass, field
from datetime import datetime

from pipeline.config.checks import CheckSettings


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)  # each a figure that broke its limit
    warnings: list[str] = field(default_factory=list)  # what refuses nothing, and what could not be judged
    spoiled_after: datetime | None = None  # versions with a later cutoff were served with some of the bad data

    def include(self, other: "Findings") -> None:
        self.faults += other.faults
        self.warnings += other.warnings
        self.spoiled_after = min(filter(None, (self.spoiled_after, other.spoiled_after)), default=None)


def limit_note(limits: CheckSettings, name: str) -> str:
    return f"(checks.{name} is {getattr(limits, name)})."
