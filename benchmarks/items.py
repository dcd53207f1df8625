"""What an items table costs, beside the same log with the modality in it. Simulated data.

python -m benchmarks.items [ITEMS] [USERS] [DAYS]
"""

import json
import shutil
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.bench.round import add_untrained_bundle
from pipeline.bench.sandbox import sandbox
from pipeline.config import Settings
from pipeline.config.tables import ItemSettings
from pipeline.cutoff import DAY, Cutoff, epoch_ms, yesterday
from pipeline.feed import Feed
from pipeline.logs.files import FileReader
from pipeline.records import Json
from pipeline.round.round import Round
from pipeline.sequences.snapshots import build_sequences
from pipeline.simulation.clicks import TOKENS, simulate, user_ids

_TURNS = 3  # the first also warms the JVM up, so the fastest of each kind counts
_PAIRS_OF_REFRESHES = 4
_UNKNOWN_SHARE, _NEW_SHARE, _CLICKING_SHARE = 0.001, 0.001, 0.05
_BETWEEN_REFRESHES = timedelta(minutes=15)


class _Warehouse:
    """One log in two copies, and its items. Clicks fall evenly on the items, which is the worst case for a join."""

    def __init__(self, folder: Path, items: int) -> None:
        self.folder, self.items, self._rng = folder, items, np.random.default_rng(0)

    def write_items(self, count: int) -> None:
        ids = np.arange(count)
        table = pa.table({"item_id": ids, "modality": pa.array(TOKENS).take(ids % len(TOKENS))})
        pq.write_table(table, self.folder / "items.parquet")

    def write_clicks(self, clicks: pa.Table, name: str) -> None:
        """A few are on items that the table will never have."""
        token = clicks["item_id"].to_numpy() % len(TOKENS)
        item = self._rng.integers(self.items // len(TOKENS), size=len(token)) * len(TOKENS) + token
        item = np.where(self._rng.random(len(item)) < _UNKNOWN_SHARE, -1 - item, item)
        clicks = clicks.drop_columns("item_id").append_column("item_id", pa.array(item))
        for log, rows in {"clicks": clicks, "ids_only": clicks.drop_columns("modality")}.items():
            (self.folder / log / name).parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(rows, self.folder / log / name, use_dictionary=["modality"])

    def write_fresh_clicks(self, users: int, after: Cutoff) -> None:
        who = self._rng.choice(users, round(users * _CLICKING_SHARE), replace=False).repeat(3)
        times = epoch_ms(after.instant) + self._rng.integers(_BETWEEN_REFRESHES.seconds * 1000, size=len(who))
        token = self._rng.integers(len(TOKENS), size=len(who))
        clicks = {
            "user_id": user_ids(0, users).take(who),
            "event_time": pa.array(times, pa.timestamp("ms", "UTC")),
            "modality": pa.array(TOKENS).take(token),
            "item_id": token,
            "duration": self._rng.lognormal(3, 1, len(who)).astype(np.float32),
        }
        self.write_clicks(pa.table(clicks), f"dt={after.last_whole_day + DAY}/{after.label}.parquet")


def measure(items: int = 1_000_000, users: int = 50_000, days: int = 30) -> Json:
    with sandbox(Settings()) as (feed, folder):
        plain, zone = feed.settings, feed.settings.timezone
        ids_only = plain.clicks.model_copy(update={"path": f"{folder}/ids_only"})
        joined = plain.model_copy(update={"clicks": ids_only, "items": ItemSettings(path=f"{folder}/items.parquet")})
        cutoff = Cutoff.after(yesterday(zone) - DAY, zone)
        warehouse, clicks = _Warehouse(folder, items), 0
        for number, (day, rows) in enumerate(simulate(users, cutoff.window(days), zone)):
            warehouse.write_clicks(rows, f"dt={day}/{number}.parquet")
            clicks += len(rows)
        seconds = defaultdict[str, list[float]](list)

        def timed(name: str, work: Callable[[], object]) -> None:
            started = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - started)
            print(f"{name}: {seconds[name][-1]:.1f} s", file=sys.stderr)

        def from_the_log(settings: Settings, name: str) -> None:
            shutil.rmtree(settings.workdir, ignore_errors=True)
            timed(name, lambda: build_sequences(Feed(settings), cutoff))

        def run_round() -> None:
            Round(Feed(joined), allow_drift=True).run(cutoff)

        warehouse.write_items(items)
        for _ in range(_TURNS):
            from_the_log(plain, "modality_in_the_log")
            from_the_log(joined, "items_table")
        add_untrained_bundle(Feed(joined))
        run_round()
        today, count = f"dt={cutoff.day + DAY}", items
        with mock.patch.object(FileReader, "read", autospec=True, side_effect=FileReader.read) as read:
            for name in ("first_refresh", *("refresh", "refresh_after_new_items") * _PAIRS_OF_REFRESHES):
                warehouse.write_fresh_clicks(users, cutoff)
                cutoff = Cutoff(cutoff.instant + _BETWEEN_REFRESHES, zone)
                if name == "refresh_after_new_items":
                    warehouse.write_items(count := count + round(items * _NEW_SHARE))
                timed(name, run_round)
        files = {file.uri for call in read.call_args_list for file in call.args[1]}

        warehouse.write_items(10 * items)
        from_the_log(joined, "ten_times_the_items")
    usual = {name: statistics.median(taken) for name, taken in seconds.items()}
    return {
        "items": items,
        "clicks": clicks,
        "seconds": {name: [round(one, 1) for one in taken] for name, taken in seconds.items()},
        "items_table_over_modality_in_the_log": min(seconds["items_table"]) / min(seconds["modality_in_the_log"]),
        "new_items_over_none": usual["refresh_after_new_items"] / usual["refresh"],
        "files_of_old_days_read_by_refreshes": sum("/dt=" in uri and today not in uri for uri in files),
    }


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:])), indent=2))
