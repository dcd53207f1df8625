"""What the day-ahead head is told about a history, besides the encoder's state."""

from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.models.days import day_starts, local_days
from pipeline.models.histories import Histories
from pipeline.models.statistical import Statistical, Tally, backed_off

_HALF_LIVES_DAYS = (14, 180)
_PRIOR_STRENGTH = 2


class Summary(NamedTuple):
    log_statistical: Tensor  # (users, tokens) where the head starts from
    features: Tensor  # (users, feature_count(tokens))

    def to(self, device: torch.device) -> "Summary":
        return Summary(self.log_statistical.to(device), self.features.to(device))


def feature_count(tokens: int) -> int:
    return 2 * len(_HALF_LIVES_DAYS) * (tokens + 1)


def summarise(histories: Histories, statistical: Statistical, zone: tzinfo) -> Summary:
    """Decayed shares against the prior, and how much evidence each has, with every click and every day counting once.

    A quota is judged day by day, so a day of two clicks says as much about the next one as a day of fifty.
    """
    tally, prior = Tally(histories, len(statistical.population)), statistical.prior(histories)
    day_sizes = np.diff(day_starts(histories, local_days(histories.time, zone)), append=len(histories.time))
    share_of_day = np.repeat(1 / day_sizes, day_sizes)
    features = []
    for decay in map(tally.decay, _HALF_LIVES_DAYS):
        for score in (tally.sum(decay), tally.sum(decay * share_of_day)):
            features.append(np.log(backed_off(score, prior, _PRIOR_STRENGTH) / prior))
            features.append(np.log1p(score.sum(axis=1, keepdims=True)) / 2 - 1)
    columns = np.log(statistical.predict(histories, tally)), np.hstack(features)
    return Summary(*(torch.from_numpy(column).float() for column in columns))
