"""Puts the test days' cases to each predictor, and keeps the answers."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from pipeline.models.days import Cases, day_number, local_days
from pipeline.models.histories import Histories
from pipeline.models.presets import SEQUENCE_LENGTH
from pipeline.quota.policy import Policy
from pipeline.training.forecasts import Contestant

_MOST_CASES = 300_000  # files hold users at random, so the first few of a large log are a fair sample


@dataclass(frozen=True)
class Trial:
    """Arrays by case, and for the hit rate by user. All shares are (cases, slots)."""

    user_id: np.ndarray
    day: np.ndarray
    length: np.ndarray
    true: np.ndarray
    held_out_length: np.ndarray
    predicted: dict[str, np.ndarray]
    hits: dict[str, np.ndarray]


def run_trial(
    files: Iterable[tuple[np.ndarray, Histories]],
    contestants: dict[str, Contestant],
    policy: Policy,
    first_day: date,
    zone: ZoneInfo,
    lookback_days: int,
) -> Trial | None:
    """Ask every contestant. `files` has user ids and whole histories to the last test day, in the policy's tokens."""
    found: dict[str, list[np.ndarray]] = defaultdict(list)
    predicted: dict[str, list[np.ndarray]] = defaultdict(list)
    hits: dict[str, list[np.ndarray]] = defaultdict(list)
    for user_ids, users in files:
        cases = Cases.of(users, len(policy.tokens), zone, SEQUENCE_LENGTH, lookback_days)
        cases = cases.where((cases.day >= day_number(first_day)) & policy.has_slot(cases.clicks))
        for chunk in cases.chunks():
            found["user_id"].append(user_ids[chunk.user])
            found["day"].append(chunk.day)
            found["length"].append(chunk.end - chunk.start)
            found["true"].append(policy.fold(chunk.clicks))
            histories = chunk.histories
            for name, contestant in contestants.items():
                predicted[name].append(contestant.shares(histories, chunk.day, policy))

        earlier, last_token = _hold_out_last_click(users, first_day, zone, lookback_days)
        found["held_out_length"].append(earlier.lengths)
        for name, contestant in contestants.items():
            if contestant.has_hit_rate:
                top = contestant.predictor.predict(earlier.renumbered(policy.tokens, contestant.tokens)).argmax(axis=1)
                hits[name].append(np.array(contestant.tokens)[top] == np.array(policy.tokens)[last_token])
        if sum(map(len, found["day"])) >= _MOST_CASES:
            break
    if not predicted:
        return None
    return Trial(**_joined(found), predicted=_joined(predicted), hits=_joined(hits))


def _joined(parts: dict[str, list[np.ndarray]]) -> dict[str, Any]:
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


def _hold_out_last_click(
    users: Histories, first_day: date, zone: ZoneInfo, lookback_days: int
) -> tuple[Histories, np.ndarray]:
    """The earlier clicks and the last token of each user whose last click is on a test day, and not their only one."""
    days = local_days(users.time, zone)
    last_day = days[users.ends - 1]
    users = users.where(days >= np.repeat(last_day, users.lengths) - lookback_days)
    chosen = (last_day >= day_number(first_day)) & (users.lengths > 1)
    held_out = users.ends[chosen] - 1
    return users.spans(users.starts[chosen], held_out).latest(SEQUENCE_LENGTH), users.token[held_out]
