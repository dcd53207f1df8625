"""Which should serve: the current bundle, its challenger or the statistical predictor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pipeline.training.gains import LEAST_GAIN

Paired = Mapping[str, float]  # a difference in log loss, with the low and the high end of its interval
Winner = Literal["current", "challenger", "statistical"]


@dataclass(frozen=True)
class Differences:
    challenger_vs_current: Paired
    challenger_vs_statistical: Paired
    current_vs_statistical: Paired

    @property
    def current_loses(self) -> bool:
        return _is_clearly_worse(self.current_vs_statistical)

    @property
    def _current_is_last(self) -> bool:
        """True if the current bundle is behind both others. Then it has no claim to the benefit of the doubt."""
        behind = -self.challenger_vs_current["difference"], self.current_vs_statistical["difference"]
        return min(behind) > LEAST_GAIN

    def winner(self) -> tuple[Winner, str]:
        """The winner, and why. No clear loser to the baseline wins. A tie keeps the current one unless it is last."""
        challenger_loses = _is_clearly_worse(self.challenger_vs_statistical)
        if _is_clearly_better(self.challenger_vs_current) and not challenger_loses:
            return "challenger", "the challenger clearly beats the current bundle"
        if self._current_is_last and not challenger_loses:
            return "challenger", "the current bundle is behind both the challenger and the statistical predictor"
        if self.current_loses:
            return "statistical", "the current bundle clearly loses to the statistical predictor"
        if challenger_loses:
            return "current", "the challenger clearly loses to the statistical predictor"
        return "current", "the challenger does not clearly beat the current bundle"


def _is_clearly_worse(paired: Paired) -> bool:
    return paired["low"] > 0 and paired["difference"] > LEAST_GAIN


def _is_clearly_better(paired: Paired) -> bool:
    return paired["high"] < 0 and paired["difference"] < -LEAST_GAIN
