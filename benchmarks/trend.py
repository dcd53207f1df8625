"""How often `train` keeps a trend on simulated logs, with and without drift. It needs no Spark.

python -m benchmarks.trend              # the trend on top of the statistical predictor
python -m benchmarks.trend --counts     # the whole recipe of model.kind = "counts", which takes ten times as long
"""

import argparse
import json
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np

from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.models.days import DAY_MS, EPOCH, day_number
from pipeline.models.histories import Histories, offsets_of
from pipeline.training.data import TrainingData, TrainingPeriod
from pipeline.training.selection import select_model
from pipeline.training.trainer import Checkpointing
from pipeline.training.trend import choose_trend
from pipeline.training.tuning import tune_statistical

TOKENS = ["a", "b", "c", "d"]
CUTOFF = Cutoff.after(EPOCH.replace(year=2026), ZoneInfo("UTC"))
USERS = 500

# What all users share on each of the (days, tokens), in logits.
MIXES = {
    "small shocks": lambda rng, shape: rng.normal(0, 0.1, shape),
    "large shocks": lambda rng, shape: rng.normal(0, 0.4, shape),
    "heavy-tailed shocks": lambda rng, shape: 0.2 * rng.standard_t(2, shape),
    "random walk": lambda rng, shape: rng.normal(0, 0.1, shape) + rng.normal(0, 0.15, shape).cumsum(axis=0),
    "steady drift": lambda rng, shape: rng.normal(0, 0.1, shape) + np.linspace(0, [1, 0, 0, -1], shape[0]),
}


def simulate(shared: np.ndarray, rng: np.random.Generator) -> Histories:
    """Users with tastes of their own, who come on half of the days up to the cutoff and click about five times."""
    days = len(shared)
    clicks = (rng.random((USERS, days)) < 0.5) * rng.geometric(1 / 5, (USERS, days))
    user, day = (np.repeat(axis.ravel(), clicks.ravel()) for axis in np.indices(clicks.shape))
    taste = rng.normal(0, 0.7, (USERS, len(TOKENS)))
    token = (taste[user] + shared[day] + rng.gumbel(size=(len(user), len(TOKENS)))).argmax(axis=1)
    time = (day_number(CUTOFF.window(days)[0]) + day) * DAY_MS + np.arange(len(user))
    return Histories(offsets_of(clicks.sum(axis=1)), token, time, np.full(len(user), np.nan))


def keeps_trend(users: Histories, days: int, with_counts_head: bool) -> bool:
    dates = CUTOFF.window(days)
    counts = np.zeros((days, len(TOKENS)), int)
    np.add.at(counts, (users.time // DAY_MS - day_number(dates[0]), users.token), 1)
    clicks = {day: dict(zip(TOKENS, own, strict=True)) for day, own in zip(dates, counts.tolist(), strict=True)}
    settings = Settings(modalities={token: token for token in TOKENS}, model={"kind": "counts"})
    period = TrainingPeriod.split(dates, CUTOFF, None, settings.clicks.lookback_days)
    data, policy = TrainingData(lambda rng: [users], TOKENS, period), settings.policy(TOKENS)
    if with_counts_head:
        bundle, _ = select_model(data, settings, clicks, Checkpointing())
        return bundle.facts.trend is not None
    statistical, _ = tune_statistical(data)
    choice = choose_trend(data, policy, statistical, clicks, statistical.population)
    return choice.kept is not None


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--days", type=int, nargs="+", default=[14, 28, 84])
    parser.add_argument("--mixes", nargs="+", choices=MIXES, default=list(MIXES))
    parser.add_argument("--counts", action="store_true")
    arguments = parser.parse_args()
    for days, mix in product(arguments.days, arguments.mixes):
        kept = 0
        for seed in range(arguments.seeds):
            rng = np.random.default_rng([seed, days, list(MIXES).index(mix)])
            kept += keeps_trend(simulate(MIXES[mix](rng, (days, len(TOKENS))), rng), days, arguments.counts)
        print(json.dumps({"days": days, "mix": mix, "seeds": arguments.seeds, "kept": kept}), flush=True)
