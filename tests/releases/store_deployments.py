"""Stores tiny deployments with a release, and what that release answered, for later releases to open.

    git worktree add ../release-2 855b5b7  # release 1 is 9896902
    export PYTHONPATH=../release-2:../release-2/clients/python
    .venv/bin/python -P tests/releases/store_deployments.py tests/releases/release-2.tar.gz

The archive has the release's dags/, its Python reader if that is a package of its own, and a folder for each
deployment with its config, simulated clicks and workdir. Beside those, redis.json has every key in Redis, and
answers.json what the release read and went on to publish.
"""

import contextlib
import io
import json
import shutil
import sys
import tarfile
import tempfile
from dataclasses import replace
from datetime import date
from pathlib import Path
from zoneinfo import ZoneInfo

import pipeline
from pipeline.cli.main import main
from pipeline.simulation.clicks import user_ids, write_clicks

from pipeline.store import QuotaReader  # isort: skip  # where releases 1 and 2 both have it

sys.path.append(str(Path(__file__).parents[2]))
from tests.support.servers import RedisServer

USERS = [*user_ids(0, 80).to_pylist(), "stranger", "用户"]
ERASED = "u0000002"
CONFIG = """
timezone = "Asia/Shanghai"
clicks.path = "clicks"
model.precision = "fp32"
training.max_epochs = 2
retention = { daily = "36500d", rolling = "36500d" }  # an archive keeps its files' ages

[quota]
floors = { article = 1 }
caps = { video = 7 }
"""


class Deployment:
    def __init__(self, folder, server, config):
        self.folder, self.server = folder, server
        days = [date(2026, 3, day) for day in range(1, 6)]
        write_clicks(folder / "clicks", 80, days, ZoneInfo("Asia/Shanghai"))
        self.config = folder / "feedquota.toml"
        self.config.write_text(f'redis.url = "{server.url}"\n{config}')
        server.client.flushall()

    def run(self, line):
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
            try:
                main(["--config", str(self.config), *line.split(), "--json"])
            except SystemExit as stop:
                assert stop.code == 0, f"{line}: {err.getvalue()}"
        self.last_log = err.getvalue()
        return json.loads(out.getvalue())

    def add_config(self, text):
        self.config.write_text(self.config.read_text() + text)

    def quotas(self):
        fields = ("counts", "shares", "source", "reason", "day", "arm")
        found = QuotaReader.from_url(self.server.url, deadline=10).get_many(USERS)
        return {quota.user_id: {field: getattr(quota, field) for field in fields} for quota in found}

    def keys(self):
        client = self.server.client
        return {
            key: client.hgetall(key) if client.type(key) == "hash" else client.get(key) for key in client.scan_iter()
        }

    def store(self, target, questions, next_day):
        """Copies the deployment as it stands, and only then runs `next_day` for the answers."""
        answers = {"quotas": self.quotas(), "commands": {line: self.run(line) for line in questions}}
        shutil.copytree(self.folder, target)
        (target / "feedquota.toml").write_text(self.config.read_text().partition("\n")[2])
        (target / "redis.json").write_text(json.dumps(self.keys()))
        for line in next_day:
            self.run(line)
        answers["next_day"] = {"commands": next_day, "quotas": self.quotas()}
        (target / "answers.json").write_text(json.dumps(answers))


def store_held_experiment(site, target):
    """Two bundles, two days' rounds, a ramped experiment, and a rollback of the ramp with its hold."""
    site.run("train --through 2026-03-03")
    other = site.run("train --through 2026-03-02")["id"]
    site.add_config(f'[arms.other]\nbundle = "{other}"\nquota.targets.post.min = 0.3\n[arms.none]\nquota = false\n')
    site.run("run --day 2026-03-03")
    site.run("run --day 2026-03-04")
    site.run("experiment start launch other=30 none=10 --allow-drift")
    site.run("experiment ramp other=50 --allow-drift")
    site.run("rollback --by on-call --reason drill")
    questions = ["status", "versions", "verify", "models list", *(f"get {user} --explain" for user in USERS[:6])]
    site.store(target, questions, ["resume", "run --day 2026-03-05"])


def store_drn(site, target):
    """A round from a team's own scores, then DRN's networks, decisions and transitions."""
    site.run("train --through 2026-03-02")
    scores = site.folder / "scores.csv"
    tokens = "article,video,mini_video,post,immersive_video,immersive_mini_video,immersive_post"
    scores.write_text(f"user_id,{tokens}\nu0000001,1,2,3,4,0,0,0\n")
    site.run(f"run --day 2026-03-01 --scores {scores}")
    site.add_config('policy = "drn"\n')
    for day in ("2026-03-02", "2026-03-03"):
        site.run(f"run --day {day} --allow-drift")
        site.run(f"lab drn update --day {day} --rehearsal --allow-drift")
    questions = ["status", "versions", "verify", *(f"get {user} --explain" for user in USERS[:6])]
    site.store(target, questions, ["run --day 2026-03-04 --allow-drift"])


def store_refreshed(site, target):
    """A trend, an experiment, a scorecard, an erasure, and a patched chain of deltas that a rollback holds."""
    from pipeline.feed import Feed
    from pipeline.models.trend import Trend
    from pipeline.scoring.bundles import add_bundle, current_bundle

    site.run("train --through 2026-03-03")
    feed = Feed.open(site.config)
    trained = current_bundle(feed)  # so small a log earns no trend
    with_trend = add_bundle(feed, replace(trained, facts=replace(trained.facts, trend=Trend(1, 14, 1))))
    site.run(f"models promote {with_trend['id']}")
    site.add_config("[arms.floored]\nquota.floors = { post = 2 }\n")
    site.run("run --day 2026-03-03")
    site.run("experiment start launch floored=30 --allow-drift")
    site.run("run --day 2026-03-04 --allow-drift")
    site.run("scorecard --day 2026-03-04 --rehearsal")
    site.run(f"erase {ERASED}")
    for hour in (9, 12, 15, 18):
        site.run(f"refresh --cutoff 2026-03-05T{hour:02}:00")
        assert "Patched" in site.last_log
    site.run("rollback --by on-call --reason drill")
    questions = ["status", "versions", "verify", "models list", *(f"get {user} --explain" for user in USERS[:6])]
    site.store(target, questions, ["resume", "refresh --cutoff 2026-03-05T21:00"])


def store_rates(site, target):
    """Exposures and decisions. Everything that was shown was clicked."""
    site.run("train --through 2026-03-03")
    site.add_config('policy = "rates"\n[impressions]\npath = "clicks"\n')
    site.run("run --day 2026-03-04")
    questions = ["status", "versions", "verify", *(f"get {user} --explain" for user in USERS[:6])]
    site.store(target, questions, ["run --day 2026-03-05"])


DEPLOYMENTS = {
    "release-1.tar.gz": {"held_experiment": store_held_experiment, "drn": store_drn},
    "release-2.tar.gz": {"refreshed": store_refreshed, "rates": store_rates},
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        stored, server = scratch / "stored", RedisServer(scratch)
        try:
            for deployment, store in DEPLOYMENTS[Path(sys.argv[1]).name].items():
                store(Deployment(scratch / deployment, server, CONFIG), stored / deployment)
        finally:
            server.stop()
        release = Path(pipeline.__file__).parents[1]
        for code in filter(Path.exists, (release / "dags", release / "clients/python/feedquota_client")):
            shutil.copytree(code, stored / code.name, ignore=shutil.ignore_patterns("__pycache__"))
        with tarfile.open(sys.argv[1], "w:gz") as archive:
            archive.add(stored, ".")
