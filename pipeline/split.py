"""An experiment's split of the 10,000 points that users hash to."""

from collections.abc import Iterable, Mapping

from pydantic import Field

from feedquota_client.keys import POINTS
from pipeline.config.arms import ArmSettings
from pipeline.errors import InputError
from pipeline.quota.settings import QuotaSettings, Rounding
from pipeline.section import Section

CONTROL = "control"

Ranges = list[tuple[int, int]]  # each from its start up to its end


class Experiment(Section):
    name: str | None  # also the salt
    arms: dict[str, ArmSettings]  # the first has every point that no other has
    taken: dict[str, Ranges] = {}  # by the other arms, in the order in which they got them
    # As it was at the start. Releases 0.1 and 0.2 stored none, and theirs was "closest".
    default_rounding: Rounding = Field("closest", exclude_if=lambda rounding: rounding == "closest")

    def changes_of(self, arm: str, configured: QuotaSettings) -> ArmSettings:
        """How an arm differs from the config. An upgrade must not change what a running experiment compares."""
        changes = self.arms[arm]
        if self.name is None or changes.quota is False or "rounding" in configured.model_fields_set:
            return changes
        return changes.model_copy(update={"quota": {"rounding": self.default_rounding} | changes.quota})

    def points_of(self, arm: str) -> Ranges:
        if arm in self.taken:
            return self.taken[arm]
        taken = {point for ranges in self.taken.values() for point in _points(ranges)}
        return _ranges(point for point in range(POINTS) if point not in taken)

    def ramped(self, percents: Mapping[str, float]) -> "Experiment":
        """Resize the arms. One grows only at the control's expense, and shrinks by giving back its latest points."""
        if unknown := sorted(percents.keys() - self.taken.keys()):
            raise InputError(
                f'{self.name} has no arm "{unknown[0]}" to ramp. Name one of: {", ".join(self.taken)}. '
                f"The {CONTROL} has whatever they leave."
            )
        own = {arm: _points(ranges) for arm, ranges in self.taken.items()}
        wanted = {arm: len(points) for arm, points in own.items()}
        wanted |= {arm: round(percent / 100 * POINTS) for arm, percent in percents.items()}
        if sum(wanted.values()) > POINTS:
            raise InputError(f"The arms would have {sum(wanted.values()) / POINTS:.2%} of the users. Lower one.")
        own = {arm: points[: wanted[arm]] for arm, points in own.items()}
        free = iter(sorted(set(range(POINTS)).difference(*own.values())))
        for arm, points in own.items():
            points += [next(free) for _ in range(wanted[arm] - len(points))]
        return self.model_copy(update={"taken": {arm: _ranges(points) for arm, points in own.items()}})


NO_EXPERIMENT = Experiment(name=None, arms={"default": ArmSettings()})


def percent_of(ranges: Ranges) -> float:
    return 100 * sum(end - start for start, end in ranges) / POINTS


def _points(ranges: Ranges) -> list[int]:
    return [point for start, end in ranges for point in range(start, end)]


def _ranges(points: Iterable[int]) -> Ranges:
    """Join the points that follow one another."""
    ranges: Ranges = []
    for point in points:
        if ranges and ranges[-1][1] == point:
            ranges[-1] = ranges[-1][0], point + 1
        else:
            ranges.append((point, point + 1))
    return ranges
