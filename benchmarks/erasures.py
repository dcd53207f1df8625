"""What a long list of erased users adds to a command on a small simulated deployment.

python -m benchmarks.erasures ids [LISTED]
python -m benchmarks.erasures requests [ERASURES]

The first times one more erasure with so many ids listed, and with none. The second times an erasure and the publish
stage after so many erasures of one id each, and after none.
Each command runs whole, in a process of its own. A figure is the median of five runs.
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline import shipped
from pipeline.bench.round import add_untrained_bundle
from pipeline.cutoff import Cutoff, yesterday
from pipeline.feed import Feed
from pipeline.operations.user_lists import MOST_USERS
from pipeline.publishing import embedded_redis
from pipeline.records import Json
from pipeline.round.round import Round
from pipeline.simulation.clicks import user_ids, write_clicks

_USERS, _RUNS = 1000, 5
_PEAK_OF = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def ids(listed: int = 3_000_000) -> Json:
    with _deployment() as config:
        without = _erasing(config, first=0)
        for start in range(0, listed, MOST_USERS):
            file = config.with_name("ids.txt")
            file.write_text("\n".join(f"gone-{number}" for number in range(start, min(start + MOST_USERS, listed))))
            _run(config, "erase", "--file", str(file))
        return {"listed": listed, "erase": _compared(without, _erasing(config, first=_RUNS))}


def requests(erasures: int = 3000) -> Json:
    with _deployment() as config:
        erasing, publishing = _erasing(config, first=0), _publishing(config)
        listed = Feed.open(config).workdir.erasures
        for number in range(erasures):
            listed.record([f"gone-{number}"], int(time.time() * 1000))
        _run(config, "run")  # which finishes them, as each would have itself, and packs them
        return {
            "erasures": erasures,
            "erase": _compared(erasing, _erasing(config, first=_RUNS)),
            "publish": _compared(publishing, _publishing(config)),
        }


@contextmanager
def _deployment() -> Iterator[Path]:
    """Its config. It has one round, so that no erasure waits for the readers of an old copy."""
    with TemporaryDirectory() as name, embedded_redis(Path(name) / "redis", persist=False) as url:
        config = Path(name) / "feedquota.toml"
        config.write_text(f'clicks.path = "clicks"\nredis.url = "{url}"\n')
        feed = Feed.open(config)
        cutoff = Cutoff.after(yesterday(feed.settings.timezone), feed.settings.timezone)
        write_clicks(config.with_name("clicks"), _USERS, cutoff.window(3), cutoff.zone)
        add_untrained_bundle(feed)
        Round(feed).run(cutoff)
        yield config


def _erasing(config: Path, first: int) -> Json:
    """The first of the runs without a list is the only one that finds it empty. The others find up to four ids."""
    return _median([_run(config, "erase", user) for user in user_ids(first, first + _RUNS).to_pylist()])


def _publishing(config: Path) -> Json:
    version = str(Feed.open(config).workdir.ledger.live_version())
    return _median([_run(config, "stage", "publish", version) for _ in range(_RUNS)])


def _run(config: Path, *arguments: str) -> Json:
    """Through a small process, since a child's peak memory starts at its parent's."""
    command = [sys.executable, str(shipped.ENTRY_SCRIPT), "--config", str(config), *arguments]
    started = time.perf_counter()
    ended = subprocess.run([sys.executable, "-S", "-c", _PEAK_OF, *command], capture_output=True, text=True, check=True)
    return {"seconds": time.perf_counter() - started, "megabytes": int(ended.stdout.split()[-1]) / 1024}


def _median(runs: list[Json]) -> Json:
    return {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}


def _compared(without: Json, with_list: Json) -> Json:
    return {"without": without, "with": with_list, "ratio": {key: with_list[key] / without[key] for key in without}}


if __name__ == "__main__":
    measures: dict[str, Callable[..., Json]] = {"ids": ids, "requests": requests}
    print(json.dumps(measures[sys.argv[1]](*map(int, sys.argv[2:])), indent=2))
