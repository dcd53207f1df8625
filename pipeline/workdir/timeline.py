"""What was live on each day, from the ledger's swaps."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from feedquota_client.keys import POINTS
from pipeline.cutoff import DAY, Cutoff, end_of_day
from pipeline.workdir.ledger import Ledger
from pipeline.workdir.pointer import Pointer

LEFT_OUT = -1


class Span(NamedTuple):
    pointer: Pointer | None  # None stands for the time before the first version
    start: float  # epoch seconds
    end: float


class Timeline:
    """When each version was live. In a `rehearsal` on a past log, each counts as live from its cutoff."""

    def __init__(self, swaps: Iterable[Pointer], zone: ZoneInfo, *, rehearsal: bool = False) -> None:
        self.zone = zone
        self._live: dict[float, Pointer] = {}  # by the epoch second at which it went live
        for pointer in sorted(swaps, key=lambda pointer: pointer.live_since):
            since = pointer.cutoff.timestamp() if rehearsal else pointer.live_since / 1e6
            self._live[since] = pointer

    @classmethod
    def of_days(cls, ledger: Ledger, first: date, last: Cutoff, *, rehearsal: bool) -> "Timeline":
        """From the swaps that bear on those days. In a rehearsal, any may."""
        swaps = ledger.readable_swaps() if rehearsal else ledger.swaps_during(last.start_of(first), last.instant)
        return cls(swaps, last.zone, rehearsal=rehearsal)

    def first_day_of(self, experiment: str) -> date | None:
        since = min((since for since, live in self._live.items() if live.experiment == experiment), default=None)
        return None if since is None else datetime.fromtimestamp(since, self.zone).date()

    def spans(self, day: date) -> list[Span]:
        """Everything that was live during the day, in order."""
        start, end = (end_of_day(when, self.zone).timestamp() for when in (day - DAY, day))
        before = max((since for since in self._live if since <= start), default=None)
        swaps = sorted(since for since in self._live if start < since < end)
        pointers = [None if before is None else self._live[before], *(self._live[since] for since in swaps)]
        return list(map(Span, pointers, [start, *swaps], [*swaps, end]))

    def hours_live(self, day: date) -> list[tuple[Pointer | None, float]]:
        return [(span.pointer, (span.end - span.start) / 3600) for span in self.spans(day)]

    def arm_of_point(self, experiment: str, day: date) -> np.ndarray:
        """(points,) the arm that each point was in all day long, or LEFT_OUT."""
        pointers = [span.pointer for span in self.spans(day)]
        arms = np.full((len(pointers), POINTS), LEFT_OUT)
        for row, pointer in zip(arms, pointers, strict=True):
            if pointer is None or pointer.experiment != experiment:
                continue
            for number, arm in enumerate(pointer.arms):
                for start, end in arm.points:
                    row[start:end] = number
        return np.where((arms == arms[0]).all(axis=0), arms[0], LEFT_OUT)

    def periods(self, experiment: str, days: Iterable[date]) -> list["Assignment"]:
        """The days on which the experiment ran, grouped by their assignment.

        What an arm did to its users may last, so those whom it gives back count for no other arm.
        """
        found: dict[bytes, Assignment] = {}
        first_arm = np.zeros(POINTS, int)  # or 0 for points that only the control has had
        for day in days:
            arms = self.arm_of_point(experiment, day)
            first_arm = np.where(first_arm > 0, first_arm, np.maximum(arms, 0))
            if ((arms := np.where(arms == first_arm, arms, LEFT_OUT)) != LEFT_OUT).any():
                found.setdefault(arms.tobytes(), Assignment([], arms)).days.append(day)
        return list(found.values())


@dataclass(frozen=True)
class Assignment:
    days: list[date]
    arm_of_point: np.ndarray
