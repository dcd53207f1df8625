"""How a round scales with users, what Spark costs the engine, and what a refresh saves.

python -m benchmarks.round
"""

import json
import subprocess
import sys
from typing import Any

from pipeline import shipped


def bench(preset: str, users: int, days: int) -> dict[str, Any]:
    """Each in a process of its own, so that none inherits a warm JVM or its memory."""
    options = ["--preset", preset, "--users", str(users), "--days", str(days), "--json"]
    output = subprocess.check_output([sys.executable, shipped.ENTRY_SCRIPT, "bench", "round", *options], text=True)
    print(output, end="", flush=True)
    return json.loads(output)


if __name__ == "__main__":
    small, large, production = (
        bench("small", 100_000, 7),
        bench("small", 1_000_000, 7),
        bench("production", 100_000, 14),
    )
    ratios = {
        "time_1m_over_100k": large["seconds"] / small["seconds"],
        "memory_1m_over_100k": large["peak_memory_mb"] / small["peak_memory_mb"],
        "spark_over_engine": production["spark_users_per_second"] / production["engine_users_per_second"],
        "refresh_over_round_production": production["refresh_seconds"] / production["seconds"],
        "refresh_over_round_small": large["refresh_seconds"] / large["seconds"],
    }
    print(json.dumps(ratios, indent=2))
