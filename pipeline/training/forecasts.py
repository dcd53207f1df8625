"""What a bundle would have served on past days."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import pandas as pd

from pipeline.config import Settings
from pipeline.cutoff import DAY
from pipeline.models.bundle import Bundle
from pipeline.models.days import Cases, day_number, local_days
from pipeline.models.histories import Histories, Predictor
from pipeline.models.presets import SEQUENCE_LENGTH
from pipeline.quota.policy import Policy
from pipeline.scoring.predictors import load_predictor
from pipeline.scoring.trend import trend_after
from pipeline.sequences.survey import Survey
from pipeline.training.context_clicks import ContextClicks

_USERS_FOR_FALLBACK = 5000  # files hold users at random


@dataclass(frozen=True)
class Contestant:
    predictor: Predictor
    tokens: list[str]
    has_hit_rate: bool = True
    trends: Mapping[int, dict[str, float]] = field(default_factory=dict)  # by day number

    @classmethod
    def of(cls, bundle: Bundle, head: str, settings: Settings, survey: Survey, days: Iterable[date]) -> "Contestant":
        trends = {day_number(day): trend_after(day - DAY, survey.volumes, bundle, head, settings) for day in days}
        return cls(load_predictor(bundle, head, settings.model.precision), bundle.tokens, trends=trends)

    def probabilities(self, histories: Histories, days: np.ndarray, tokens: list[str]) -> np.ndarray:
        """Over its own tokens and with each day's trend, for histories that are numbered by `tokens`."""
        probabilities = self.predictor.predict(histories.renumbered(tokens, self.tokens)).astype(float)
        for day, trend in self.trends.items():
            probabilities[days == day] *= [trend.get(token, 1) for token in self.tokens]
        return probabilities

    def shares(self, histories: Histories, days: np.ndarray, policy: Policy) -> np.ndarray:
        return replace(policy, tokens=self.tokens).fold(self.probabilities(histories, days, policy.tokens))


@dataclass(frozen=True)
class Forecast:
    """The scores behind the page of each row of some `ContextClicks`."""

    tokens: list[str]
    probabilities: np.ndarray  # (rows, tokens), zero for a new user
    is_new: np.ndarray  # the user had no quota on that day, and so got the fallback
    everybody: np.ndarray  # (users, tokens) of a sample of those who had one

    def shares(self, policy: Policy) -> np.ndarray:
        """(rows, slots)"""
        fold = replace(policy, tokens=self.tokens).fold
        return np.where(self.is_new[:, None], fold(self.everybody).mean(axis=0), fold(self.probabilities))


def forecast(
    files: Iterable[tuple[np.ndarray, Histories]],
    contestant: Contestant,
    settings: Settings,
    clicks: ContextClicks,
    days: Sequence[date],
    fallback_day: date,
) -> Forecast:
    """For clicks whose periods are those `days`. The fallback is that of `fallback_day`, if it has one."""
    tokens, zone, lookback = settings.tokens, settings.timezone, settings.clicks.lookback_days
    first, last, fallback_number = map(day_number, (days[0], days[-1], fallback_day))
    wanted = pd.Index(clicks.user_id).unique()
    key = wanted.get_indexer(clicks.user_id) * len(days) + clicks.period
    keys, predicted = [np.empty(0, int)], [np.empty((0, len(contestant.tokens)))]
    everybody: list[np.ndarray] = []
    for user_ids, users in files:
        if (missing := _USERS_FOR_FALLBACK - sum(map(len, everybody))) > 0:
            age = fallback_number - local_days(users.time, zone)
            known = users.where((age > 0) & (age <= lookback))
            known = known.of_users(np.flatnonzero(known.lengths)[:missing]).latest(SEQUENCE_LENGTH)
            if len(known):
                everybody.append(contestant.probabilities(known, np.full(len(known), fallback_number), tokens))
        place = wanted.get_indexer(user_ids)
        if not (place >= 0).any():
            continue
        cases = Cases.of(users.of_users(place >= 0), len(tokens), zone, SEQUENCE_LENGTH, lookback)
        for chunk in cases.where((first <= cases.day) & (cases.day <= last)).chunks():
            keys.append(place[place >= 0][chunk.user] * len(days) + chunk.day - first)
            predicted.append(contestant.probabilities(chunk.histories, chunk.day, tokens))
    case = pd.Index(np.concatenate(keys)).get_indexer(key)
    probabilities = np.concatenate([*predicted, np.zeros((1, len(contestant.tokens)))])[case]
    return Forecast(contestant.tokens, probabilities, case < 0, np.concatenate(everybody or predicted))
