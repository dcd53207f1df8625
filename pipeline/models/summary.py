"""What the day-ahead heads are told about a history, without its order."""

from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.models.days import day_starts, local_days
from pipeline.models.histories import Histories
from pipeline.models.statistical import Statistical, TokenCounter, backed_off

_HALF_LIVES_DAYS = (14, 180, 2)
_PRIOR_STRENGTH = 2

VIEWS = 2 * len(_HALF_LIVES_DAYS)
ENCODER_VIEWS = 4  # the encoder's head sees the first ones, as it does in bundles of format 1


class Summary(NamedTuple):
    log_shares: Tensor  # (users, tokens) the answer so far, which a head corrects
    views: Tensor  # (users, VIEWS, tokens + 1) each token's log ratio to the prior, then the amount of evidence

    def to(self, device: torch.device) -> "Summary":
        return Summary(self.log_shares.to(device), self.views.to(device))


def summarise(histories: Histories, statistical: Statistical, zone: tzinfo) -> Summary:
    """The user's mix at each rate of decay, with every click and with every day counting once.

    A quota is judged day by day, so a day of two clicks says as much about the next one as a day of fifty.
    """
    counter = TokenCounter(histories, len(statistical.population))
    prior = statistical.prior(histories)
    day_sizes = np.diff(day_starts(histories, local_days(histories.time, zone)), append=len(histories.time))
    share_of_day = np.repeat(1 / day_sizes, day_sizes)
    views = []
    for decay in map(counter.decay, _HALF_LIVES_DAYS):
        for score in (counter.sum(decay), counter.sum(decay * share_of_day)):
            ratios = np.log(backed_off(score, prior, _PRIOR_STRENGTH) / prior)
            evidence = np.log1p(score.sum(axis=1, keepdims=True)) / 2 - 1
            views.append(np.hstack([ratios, evidence]))
    log_shares = np.log(statistical.predict(histories, counter))
    return Summary(torch.from_numpy(log_shares).float(), torch.from_numpy(np.stack(views, axis=1)).float())
