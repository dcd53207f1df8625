"""What an experiment's report costs, against a round on the same log, and how its memory grows with the users.

python -m benchmarks.experiment_report [DAYS] [USERS ...]     by default a week, of 100,000 and of 1M users

The experiment has the later half of the days. Each command runs in a process of its own, with a cold JVM.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import psutil

from pipeline.bench.round import add_untrained_bundle
from pipeline.bench.sandbox import sandbox
from pipeline.config import Settings
from pipeline.config.model import ModelSettings
from pipeline.cutoff import DAY, Cutoff, yesterday
from pipeline.experiments.measure import report
from pipeline.feed import Feed
from pipeline.records import Json
from pipeline.round.round import Round
from pipeline.simulation.clicks import write_clicks


def measure(users: int, days: int) -> Json:
    with sandbox(Settings(model=ModelSettings(preset="small"))) as (feed, folder):
        zone = feed.settings.timezone
        cutoff = Cutoff.after(yesterday(zone), zone)
        _apart(write_clicks, folder / "clicks", users, cutoff.window(days), zone)
        of_round = _apart(_cost, _round, feed.settings, cutoff)
        _backdate_an_experiment(feed, Cutoff.after(cutoff.day - (days + 1) // 2 * DAY, zone))
        of_report = _apart(_cost, _report, feed.settings, cutoff)
    ratios = {f"{key}_over_round": of_report[key] / of_round[key] for key in ("seconds", "cpu_seconds")}
    return {"users": users, "days": days, "round": of_round, "report": of_report} | ratios


def _round(feed: Feed, cutoff: Cutoff) -> None:
    add_untrained_bundle(feed)
    Round(feed, allow_drift=True).run(cutoff)


def _report(feed: Feed, cutoff: Cutoff) -> None:
    report(feed, None, cutoff, pre_days=28)


def _backdate_an_experiment(feed: Feed, start: Cutoff) -> None:
    """Record that halves of the users have been served since then. The one round's own swap is later than the log."""
    live = feed.workdir.ledger.last_live()
    assert live
    halves = {"control": (5000, 10_000), "same": (0, 5000)}
    arms = [live.arms[0].changed(name=name, points=[points]) for name, points in halves.items()]
    since = round(start.instant.timestamp() * 1e6)
    feed.workdir.ledger.record_swap(live.changed(experiment="trial", arms=arms, version="none", live_since=since))


def _cost(work: Callable[[Feed, Cutoff], None], settings: Settings, cutoff: Cutoff) -> Json:
    feed, started = Feed(settings), time.perf_counter()
    work(feed, cutoff)
    seconds, me = time.perf_counter() - started, psutil.Process()
    return {
        "seconds": seconds,
        "cpu_seconds": sum(sum(one.cpu_times()[:4]) for one in [me, *me.children(recursive=True)]),
        "python_peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
    }


def _apart(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


if __name__ == "__main__":
    days, *sizes = map(int, sys.argv[1:] or ["7"])
    for users in sizes or (100_000, 1_000_000):
        print(json.dumps(measure(users, days)), flush=True)
