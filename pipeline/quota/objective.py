"""What a click on each token is worth under an objective."""

import logging

from pipeline.errors import InputError
from pipeline.quota.durations import DAYS, FEWEST, Durations
from pipeline.quota.settings import Modality, Objective

_log = logging.getLogger(__name__)


def worth_by_token(objective: Objective, durations: Durations | None) -> dict[str, float]:
    """Empty where every click is worth the same. `durations` is None where no log was measured."""
    if not objective.minutes:
        return {}
    if durations is None:
        raise InputError(
            "quota.objective counts minutes, but no durations were measured for these scores. If an earlier release "
            "made them, run a round first. With --scores, set quota.weights instead."
        )
    if not durations.means:
        raise InputError(
            f"quota.objective counts minutes, but the log has under {FEWEST} durations in its last {DAYS} whole days, "
            "or all are 0. Set clicks.columns.duration, or set minutes = 0."
        )
    return {token: objective.clicks + objective.minutes * mean / 60 for token, mean in durations.means.items()}


def warn_of_stand_ins(durations: Durations, modalities: dict[str, Modality]) -> None:
    for token in durations.stood_in:
        if token in modalities and modalities[token].slot:
            _log.warning(
                f"Warning: %s has under {FEWEST} durations in the last {DAYS} whole days, or all are 0. The mean of "
                f"all clicks stands in for its own in quota.objective: {durations.means[token]:g} s.",
                token,
            )
