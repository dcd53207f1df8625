"""Each move's effect: what probed users did, over what unprobed users with the same usual did on the same day."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import astuple, dataclass

import numpy as np
from scipy import stats

from pipeline.quota.settings import Objective
from pipeline.records import Json
from pipeline.workdir.probe_days import MoveSums

FEWEST_PROBES = 200  # with fewer, a few busy users make the interval too narrow
CLICKS, SECONDS = Objective(), Objective(clicks=0, minutes=60)

_FEWEST_UNPROBED = 30  # of an arm on a day
_USUAL = [0, 3, 4]  # among the FIGURES
_ERRORS = stats.norm.ppf(0.975)

Move = tuple[str, str]


@dataclass(frozen=True)
class Effect:
    """Totals over probes, which add up since each day has a draw of its own."""

    probes: float = 0
    expected: float = 0  # had they not been probed
    excess: float = 0
    own_squares: float = 0  # of the probed users' surprises
    usual_squares: float = 0  # of as many unprobed users'
    expected_variance: float = 0

    def __add__(self, other: "Effect") -> "Effect":
        return Effect(*(own + theirs for own, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def lift(self) -> float:
        return self.excess / self.expected

    @property
    def error(self) -> float:
        return math.sqrt(max(self.own_squares, self.usual_squares, 0) + self.expected_variance) / self.expected

    @property
    def doubt(self) -> str | None:
        """Why it has no interval, or None if it has one."""
        if self.probes < FEWEST_PROBES:
            return f"too few probes: {self.probes:.0f} of {FEWEST_PROBES}"
        if self.expected <= 0:
            return "the log has none"
        if self.error < 1e-6:
            return "it is the same for every user"
        return None

    def describe(self) -> Json:
        if self.doubt:
            return {"lift": None, "low": None, "high": None, "reason": self.doubt}
        return {"lift": self.lift, "low": self.lift - _ERRORS * self.error, "high": self.lift + _ERRORS * self.error}


def effects_on(worth: Objective, sums: Iterable[MoveSums]) -> dict[Move, Effect]:
    found = defaultdict[Move, Effect](Effect)
    for one in sums:
        found[one.loses, one.gains] += _effect(worth, np.array(one.probed), np.array(one.unprobed))
    return found


def of_all_moves(effects: Collection[Effect]) -> Effect:
    """The moves share their unprobed users, so those errors add up in full."""
    *totals, _ = astuple(sum(effects, Effect()))
    return Effect(*totals, sum(math.sqrt(effect.expected_variance) for effect in effects) ** 2)  # type: ignore[call-arg]


def _effect(worth: Objective, probed: np.ndarray, unprobed: np.ndarray) -> Effect:
    probes, others = probed[0, 0], unprobed[0, 0]
    if others < _FEWEST_UNPROBED:
        return Effect()
    surprise = np.array([0, worth.clicks, worth.minutes / 60, 0, 0])  # weights on the FIGURES
    scale = 1 / np.sqrt(np.diag(unprobed)[_USUAL] + 1)  # seconds dwarf the other figures
    inverse = np.outer(scale, scale) * np.linalg.pinv(unprobed[np.ix_(_USUAL, _USUAL)] * np.outer(scale, scale), 1e-10)
    from_usual = inverse @ unprobed[_USUAL] @ surprise
    surprise[_USUAL] -= from_usual
    variance = max(surprise @ unprobed @ surprise, 0) / (others - len(_USUAL))
    usual, excess = probed[0, _USUAL], probed[0] @ surprise
    own_squares = surprise @ probed @ surprise - excess**2 / probes
    totals = probes, usual @ from_usual, excess, own_squares, probes * variance, variance * (usual @ inverse @ usual)
    return Effect(*map(float, totals))
