"""Which should serve: the current bundle, its challenger or the statistical predictor."""

from collections.abc import Mapping
from typing import Literal

from pipeline.training.gains import LEAST_GAIN

Paired = Mapping[str, float]  # a difference in log loss, with the low and the high end of its interval


def choose_winner(
    challenger_vs_current: Paired,
    challenger_vs_statistical: Paired,
    current_vs_statistical: Paired,
    *,
    adds_context: bool = False,
) -> tuple[Literal["current", "challenger", "statistical"], str]:
    """The winner, and why. No clear loser to the baseline wins. A tie keeps the current one unless it is last."""
    challenger_loses = is_clearly_worse(challenger_vs_statistical)
    if _is_clearly_better(challenger_vs_current) and not challenger_loses:
        return "challenger", "the challenger clearly beats the current bundle"
    # Behind both others, the current bundle has no claim to the benefit of the doubt.
    behind_by = -challenger_vs_current["difference"], current_vs_statistical["difference"]
    if min(behind_by) > LEAST_GAIN and not challenger_loses:
        return "challenger", "the current bundle is behind both the challenger and the statistical predictor"
    # These differences are without context, whose own gain was clear when it was kept.
    if adds_context and not (challenger_loses or is_clearly_worse(challenger_vs_current)):
        return "challenger", "the challenger is as good as the current bundle, and has a context that it lacks"
    if is_clearly_worse(current_vs_statistical):
        return "statistical", "the current bundle clearly loses to the statistical predictor"
    if challenger_loses:
        return "current", "the challenger clearly loses to the statistical predictor"
    return "current", "the challenger does not clearly beat the current bundle"


def is_clearly_worse(paired: Paired) -> bool:
    return paired["low"] > 0 and paired["difference"] > LEAST_GAIN


def _is_clearly_better(paired: Paired) -> bool:
    return paired["high"] < 0 and paired["difference"] < -LEAST_GAIN
