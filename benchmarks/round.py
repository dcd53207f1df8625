"""How a round scales with users, what a refresh saves, and what Spark costs the engine.

python -m benchmarks.round              1M and 10M users with the small preset. It needs 40 GB of disk
python -m benchmarks.round production   100,000 users with the production preset
"""

import json
import subprocess
import sys
from typing import Any

from pipeline import shipped


def bench(preset: str, users: int, days: int, refreshes: int = 1) -> dict[str, Any]:
    """Each in a process of its own, so that none inherits a warm JVM or its memory."""
    options = ["--preset", preset, "--users", str(users), "--days", str(days), "--refreshes", str(refreshes), "--json"]
    output = subprocess.check_output([sys.executable, shipped.ENTRY_SCRIPT, "bench", "round", *options], text=True)
    print(output, end="", flush=True)
    return json.loads(output)


def small_preset() -> dict[str, float]:
    million, ten_million = bench("small", 1_000_000, 7, refreshes=5), bench("small", 10_000_000, 7)
    memory = "peak_memory_without_redis_mb"
    return {
        "fifth_refresh_over_round": million["refresh_seconds"] / million["seconds"],
        "fifth_refresh_bytes_over_round": million["refresh_redis_bytes"] / million["redis_bytes"],
        "time_10m_over_1m": ten_million["seconds"] / million["seconds"],
        "memory_10m_over_1m": ten_million[memory] / million[memory],
    }


def production_preset() -> dict[str, float]:
    result = bench("production", 100_000, 14)
    return {
        "spark_over_engine": result["spark_users_per_second"] / result["engine_users_per_second"],
        "refresh_over_round": result["refresh_seconds"] / result["seconds"],
    }


if __name__ == "__main__":
    print(json.dumps(production_preset() if sys.argv[1:] == ["production"] else small_preset(), indent=2))
