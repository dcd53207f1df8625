"""Each client beside a bare HMGET through its own library, in a crowd, and with Redis frozen. The users are simulated.

make build-clients && python -m benchmarks.clients [CLIENT...]
"""

import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from clients.suite.drivers import COMMANDS, Driver
from feedquota_client.keys import Keys, bucket_of
from feedquota_client.lookups import BATCH
from pipeline.round.publish import publish
from pipeline.workdir.pointer import Pointer
from tests.support.servers import RedisServer, wait_until
from tests.support.site import Site
from tests.support.versions import make_version, user_ids

USERS, DEADLINE, CROWD = 100_000, 0.05, 64


def medians(driver: Driver, users: list[str], pointer: Pointer) -> dict[str, float]:
    batches, names = [[user] for user in users], Keys("feedquota")
    keys = [names.bucket(pointer.copy_name, bucket_of(user.encode(), pointer.buckets)).decode() for user in users]
    # In turns, so that both meet the same conditions. The first half lets the JVM compile.
    turns = [(driver.time(batches), driver.time(batches, keys)) for _ in range(60)]
    ours, bare = np.median(turns[30:], axis=(0, 2)) * 1e6
    return {"median_us": ours, "bare_hmget_median_us": bare, "median_over_bare": ours / bare}


def in_a_crowd(driver: Driver, users: list[str]) -> dict[str, float]:
    seen = driver.crowd([[user] for user in users], CROWD, seconds=10)
    fallbacks = sum(count for summary, count in seen.items() if not summary.startswith("model"))
    return {"crowd_lookups": sum(seen.values()), "crowd_fallback_share": fallbacks / sum(seen.values())}


def frozen(driver: Driver, server: RedisServer, users: list[str]) -> list[float]:
    """As shares of the deadline: 1,000 lookups from the moment that Redis freezes."""
    server.freeze()
    seconds = driver.time([users] * 1000)
    server.thaw()
    wait_until(lambda: not driver.stats()["open"])
    return [one / DEADLINE for one in seconds]


def measure(name: str, server: RedisServer, pointer: Pointer) -> dict[str, float]:
    users = np.random.default_rng(0).choice(user_ids(USERS), 1000).tolist()
    with closing(Driver(COMMANDS[name])) as driver:
        driver.connect([server.port], DEADLINE)
        result = medians(driver, users, pointer) | in_a_crowd(driver, users)
        result["full_batch_median_over_deadline"] = np.median(driver.time([users[:BATCH]] * 200)) / DEADLINE
        single, batch = frozen(driver, server, users[:1]), frozen(driver, server, users[:BATCH])
    return result | {
        "frozen_mean_over_deadline": np.mean(single),
        "frozen_slowest_over_deadline": max(single),
        "frozen_slowest_full_batch_over_deadline": max(batch),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(Path(folder))
        try:
            site = Site(Path(folder) / "site", server.url)
            publish(site.feed, make_version(site, 1, users=USERS))
            live = site.workdir.ledger.last_live()
            print(json.dumps({name: measure(name, server, live) for name in sys.argv[1:] or COMMANDS}, indent=2))
        finally:
            server.stop()
