"""A traffic target 5 points above a slot's natural share, beside the smallest floor that meets it, on KuaiRand.

python -m benchmarks.targets FOLDER
"""

import json
import sys
from contextlib import closing
from datetime import date
from itertools import count
from pathlib import Path

import numpy as np

from feedquota_client import QuotaReader
from pipeline.bench.sandbox import sandbox
from pipeline.config import Settings, load_settings
from pipeline.cutoff import Cutoff
from pipeline.feed import Feed
from pipeline.quota.settings import QuotaSettings
from pipeline.quota.similarity import cosine
from pipeline.round.round import Round
from pipeline.training.train import train

LAST_DAY = date(2022, 5, 8)
REQUESTS = 20


class Deployment:
    """Publishes a policy, and judges it by the counts that a reader gets."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.cutoff = settings, Cutoff.after(LAST_DAY, settings.timezone)
        feed = Feed(settings)
        snapshot = feed.artefacts.lineage_of_version(Round(feed).run(self.cutoff).version).sequences
        rows = feed.artefacts.data.dataset(snapshot).to_table(columns=["user_id", "time"]).to_pydict()
        self.users, self.clicks = rows["user_id"], list(map(len, rows["time"]))  # the log is 14 days long
        quotas = self._read("")
        self.slots, self.predicted = list(quotas[0].shares), np.array([list(one.shares.values()) for one in quotas])

    def serve(self, **policy: object) -> dict[str, float]:
        """Each slot's share of the places served, and the cosine between users' pages and their predicted shares."""
        feed = Feed(self.settings.model_copy(update={"quota": QuotaSettings(**policy)}))
        Round(feed, allow_drift=True).run(self.cutoff)
        pages = sum(np.array([list(one.counts.values()) for one in self._read(f"r{n}")]) for n in range(REQUESTS))
        served = np.average(pages, 0, self.clicks)
        fit = np.average(cosine(pages / pages.sum(axis=1, keepdims=True), self.predicted), weights=self.clicks)
        return dict(zip(self.slots, served / served.sum(), strict=True)) | {"cosine": fit}

    def _read(self, request_id: str) -> list:
        with closing(QuotaReader.from_url(self.settings.redis.url.get_secret_value(), deadline=30)) as reader:
            return reader.get_many(self.users, request_id=request_id)


if __name__ == "__main__":
    example = load_settings(Path(__file__).parents[1] / "examples/kuairand.toml")
    with sandbox(example) as (scratch, _):
        clicks = example.clicks.model_copy(update={"path": str(Path(sys.argv[1]).absolute())})
        private = {"workdir": scratch.settings.workdir, "redis": scratch.settings.redis}
        settings = example.model_copy(update=private | {"clicks": clicks})
        train(Feed(settings), Cutoff.after(date(2022, 5, 6), settings.timezone))
        deployment = Deployment(settings)
        for rounding in ("closest", "sampled"):
            natural = deployment.serve(rounding=rounding)
            for slot in ("article", "video"):
                least = natural[slot] + 0.05
                target = deployment.serve(rounding=rounding, targets={slot: {"min": least}})
                floors = ((floor, deployment.serve(rounding=rounding, floors={slot: floor})) for floor in count(1))
                floor, floored = next(one for one in floors if one[1][slot] >= least)
                found = {"rounding": rounding, "slot": slot, "target": least, "served": target[slot], "floor": floor}
                costs = {"target_cost": target, "floor_cost": floored}
                print(json.dumps(found | {name: natural["cosine"] - one["cosine"] for name, one in costs.items()}))
