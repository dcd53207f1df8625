"""A simulated click log over the eight default tokens."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.cutoff import DAY, end_of_day, epoch_ms
from pipeline.models.histories import offsets_of
from pipeline.quota.settings import DEFAULT_MODALITIES

TOKENS = list(DEFAULT_MODALITIES)
SURFACES = ["home", "watch"]
_POPULAR_TASTE = np.log([0.22, 0.33, 0.3, 0.15])  # the first four tokens
_IMMERSIVE_TWIN = np.array([0, 4, 5, 6])  # articles have none
_COMMERCIAL = 7
_MEDIAN_SECONDS = np.array([45, 70, 18, 12, 40, 10, 7, 4], dtype=np.float32)
_HOUR_WEIGHTS = np.array([3, 2, 1, 1, 1, 2, 4, 7, 8, 6, 6, 7, 9, 8, 6, 6, 6, 7, 8, 10, 11, 11, 9, 5])
_USERS_PER_FILE = 250_000


def user_ids(first: int, users: int) -> pa.Array:
    numbers = pc.utf8_lpad(pa.array(np.arange(first, first + users)).cast("string"), 7, "0")
    return pc.binary_join_element_wise("u", numbers, "")


class _SimulatedUsers:
    def __init__(self, first: int, users: int, rng: np.random.Generator) -> None:
        self.ids = user_ids(first, users)
        self.lasting_taste = _POPULAR_TASTE + rng.normal(0, 1, (users, 4))  # logits
        self.sessions_per_day = rng.lognormal(-0.9, 1.1, users)  # long-tailed
        self.swipes = rng.beta(2, 4, users)  # the chance that a session turns into an immersive run
        self.drift = rng.normal(0, 0.6, (users, 4))

    def age_one_day(self, rng: np.random.Generator) -> None:
        self.drift = 0.95 * self.drift + rng.normal(0, 0.19, self.drift.shape)


def simulate(users: int, days: list[date], zone: ZoneInfo, seed: int = 0) -> Iterator[tuple[date, pa.Table]]:
    """Each day's clicks, in one table for every 250,000 users. A user makes about six clicks a day."""
    for first in range(0, users, _USERS_PER_FILE):
        rng = np.random.default_rng([seed, first])
        population = _SimulatedUsers(first, min(_USERS_PER_FILE, users - first), rng)
        for day in days:
            start, end = (epoch_ms(end_of_day(when, zone)) for when in (day - DAY, day))
            yield day, _one_day(population, start, end, rng)
            population.age_one_day(rng)


def write_clicks(folder: Path, users: int, days: list[date], zone: ZoneInfo, seed: int = 0) -> int:
    """Write dt=YYYY-MM-DD partitions of Parquet, and return the number of clicks."""
    total = 0
    for number, (day, clicks) in enumerate(simulate(users, days, zone, seed)):
        partition = folder / f"dt={day}"
        partition.mkdir(parents=True, exist_ok=True)
        pq.write_table(
            clicks, partition / f"part-{number // len(days)}.parquet", use_dictionary=["modality", "surface"]
        )
        total += len(clicks)
    return total


def _one_day(population: _SimulatedUsers, start: int, end: int, rng: np.random.Generator) -> pa.Table:
    user = np.repeat(np.arange(len(population.ids)), rng.poisson(population.sessions_per_day))
    lengths = rng.geometric(1 / 8, len(user))
    session = np.repeat(np.arange(len(user)), lengths)
    first_click = offsets_of(lengths)[:-1]
    position = np.arange(len(session)) - first_click[session]

    mood = np.exp((population.lasting_taste + population.drift)[user] + rng.normal(0, 0.7, (len(user), 4)))
    thresholds = (mood.cumsum(axis=1)[:, :-1] / mood.sum(axis=1, keepdims=True)).astype(np.float32)
    token = (rng.random((len(session), 1), np.float32) > thresholds[session]).sum(axis=1)

    # The more a session leans to videos, the likelier it is on the surface for watching.
    watching, others = mood[:, 1:3].sum(axis=1) ** 2, mood[:, [0, 3]].sum(axis=1) ** 2
    surface = (rng.spawn(1)[0].random(len(user)) < watching / (watching + 3 * others)).astype(np.int8)

    # In an immersive run the user opens one item full screen and swipes through its kind until the session ends.
    opened_at = np.where(rng.random(len(user)) < population.swipes[user], rng.integers(lengths), lengths - 1)
    opened = token[first_click + opened_at][session]
    token = np.where((position > opened_at[session]) & (opened > 0), _IMMERSIVE_TWIN[opened], token)
    token[rng.random(len(token), np.float32) < 0.03] = _COMMERCIAL

    duration = np.round(_MEDIAN_SECONDS[token] * np.exp(0.8 * rng.standard_normal(len(token), np.float32)), 1)
    elapsed = offsets_of((1000 * duration).astype(np.int64) + 2000)[:-1]
    hour = rng.choice(24, len(user), p=_HOUR_WEIGHTS / _HOUR_WEIGHTS.sum()) + rng.random(len(user))
    session_start = start + (hour / 24 * (end - start)).astype(np.int64)
    time = session_start[session] + elapsed - elapsed[first_click][session]
    clicks = {
        "user_id": population.ids.take(user[session]),
        "event_time": pa.array(time, pa.timestamp("ms", "UTC")),
        "modality": pa.array(TOKENS).take(token),
        "item_id": rng.integers(100_000, size=len(token)) * len(TOKENS) + token,
        "duration": duration,
        "surface": pa.array(SURFACES).take(surface[session]),
    }
    return pa.table(clicks).filter(time < end)
