"""How long a click on each token lasts, measured so that a stuck timer cannot set it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline.records import Record

MARKS_MS = [0, 15_000, 60_000, 240_000, 960_000, 3_840_000, 15_360_000]  # the queries sum the time beyond each
DAYS = 14
FEWEST = 30  # durations that make a mean

_CAP_OVER_MEAN = 10
_CAP_STEPS = 50


@dataclass(frozen=True)
class Timings:
    """Sums over some clicks' durations. They add up across files, and still give the mean under any cap."""

    count: int = 0
    beyond: Sequence[int] = field(default_factory=lambda: [0] * len(MARKS_MS))

    def __add__(self, other: "Timings") -> "Timings":
        return Timings(self.count + other.count, [a + b for a, b in zip(self.beyond, other.beyond, strict=True)])

    def __neg__(self) -> "Timings":
        return Timings(-self.count, [-time for time in self.beyond])

    def mean_and_cap(self) -> tuple[float, float]:
        """In seconds. The cap is ten times the mean that it leaves, but between the first mark and the last."""
        means = (self.beyond[0] - np.array(self.beyond, float)) / self.count
        cap = float(MARKS_MS[-1])
        for _ in range(_CAP_STEPS):
            mean = float(np.interp(cap, MARKS_MS, means))
            cap = min(max(_CAP_OVER_MEAN * mean, MARKS_MS[1]), cap)
        return _rounded(mean / 1000), _rounded(cap / 1000)


class Durations(Record):
    """Each token's mean duration and the cap on one click's, in seconds. Both are empty for a log without any."""

    means: dict[str, float] = {}
    caps: dict[str, float] = {}
    stood_in: list[str] = []  # tokens that were clicked but have too few durations, and so take those of all clicks

    @classmethod
    def of(cls, clicked: Mapping[str, Timings], tokens: list[str]) -> "Durations":
        pooled = sum(clicked.values(), Timings())
        if pooled.count < FEWEST or not pooled.beyond[0]:
            return cls()
        enough = {token: timings for token, timings in clicked.items() if timings.count >= FEWEST and timings.beyond[0]}
        found = {token: enough.get(token, pooled).mean_and_cap() for token in tokens}
        return cls(
            means={token: mean for token, (mean, _) in found.items()},
            caps={token: cap for token, (_, cap) in found.items()},
            stood_in=sorted(clicked.keys() - enough.keys()),
        )

    def in_order(self, tokens: list[str]) -> tuple[list[float], list[float]]:
        """The means and the caps, as a query takes them."""
        means, caps = ([float(own.get(token, 0)) for token in tokens] for own in (self.means, self.caps))
        return means, caps


def _rounded(seconds: float) -> float:
    """To three digits, so that a few late clicks seldom change everybody's quota."""
    return float(f"{seconds:.3g}")
