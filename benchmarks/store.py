"""Publishing beside Feast, and lookups during a publish, with 1M simulated users.

python -m benchmarks.store
"""

import json
from functools import partial

from benchmarks import peers
from pipeline.bench.store import measure
from pipeline.config import Settings

if __name__ == "__main__":
    peers.install("feast")
    result = measure(Settings(), 1_000_000, partial(peers.run, "feast"))
    ratios = {
        "bucket_and_publish_over_feast": result["bucket_and_publish_users_per_second"]
        / result["feast_users_per_second"],
        "publish_alone_over_feast": result["publish_users_per_second"] / result["feast_users_per_second"],
        "p99_publishing_over_idle": result["get_p99_us_publishing"] / result["get_p99_us_idle"],
    }
    print(json.dumps(result | ratios, indent=2))
