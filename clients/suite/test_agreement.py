"""Every client gives the same answers."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clients.suite.outcomes import SOME, USERS, counts_of, outcomes
from tests.support.site import march
from tests.support.versions import SLOTS, make_version, publish


def publish_an_experiment(site, users):
    tokens = site.settings.tokens
    scores = np.random.default_rng(0).dirichlet(np.full(len(tokens), 0.4), len(users))
    file = site.folder / "scores.parquet"
    pq.write_table(pa.table({"user_id": users, **dict(zip(tokens, scores.T, strict=True))}), file)
    site.configure(quota={"rounding": "sampled", "floors": {"post": 1}, "caps": {"video": 6}})
    plain = {"rounding": "closest", "page_size": 7, "floors": {"article": 2}}
    site.configure(arms={"control": {"quota": False}, "sampled": {}, "plain": {"quota": plain}})
    assert site.cli("run", "--day", march(1), "--scores", file).code == 0
    return site.cli("experiment", "start", "launch", "sampled=70", "plain=20", "--allow-drift", "--json").json[
        "version"
    ]


def test_all_agree_on_10_000_random_lookups_of_a_real_round(site, server, start_fleet):
    rng = random.Random(0)
    users = [rng.choice(["u", "00", "用户", "Zoë ", "🎬", "{a}:"]) + str(number) for number in range(5000)]
    records = site.quotas(publish_an_experiment(site, users))
    lookups = [
        {
            "users": [rng.choice(users) if rng.random() < 0.9 else f"new-é{number}"],
            "count": rng.choice([None, None, 0, 1, rng.randrange(60), rng.randrange(10_001)]),
            "request_id": rng.choice([None, "", f"r{number}", f"запрос-{number}"]),
            "available": {slot: rng.randrange(8) for slot in SLOTS if rng.random() < 0.5},
        }
        for number in range(10_000)
    ]
    fleet = start_fleet(server.port, deadline=10)
    answers = fleet.each(lambda driver: [driver.get(**lookup)[0] for lookup in lookups])

    for name, quotas in answers.items():
        differing = [found for found in zip(lookups, quotas, answers["python"], strict=True) if found[1] != found[2]]
        assert not differing, f"{name}: {differing[0]}"
    kinds = Counter((quota["source"], quota["arm"]) for quota in answers["go"])
    assert len(kinds) == 5 and min(kinds.values()) > 100
    assert sum(quota["unfilled"] > 0 for quota in answers["go"]) > 100
    # And not merely with each other.
    for quota in fleet.drivers["java"].get(users):
        assert list(quota["counts"].values()) == records[quota["user_id"]]["counts"]


def test_before_any_version_the_default_serves_and_then_the_first_one_does(bare_site, server, start_fleet):
    fleet = start_fleet(server.port, deadline=10)
    fleet.all_give({("fallback", "not_published")}, outcomes)
    fleet.all_give({"video": 6, "article": 2}, lambda driver: driver.get(["u"])[0]["counts"])
    fleet.all_give(None, lambda driver: driver.stats()["pointer_age"])
    publish(bare_site.feed, make_version(bare_site, 1, users=USERS))
    fleet.all_give([1, 4, 3, 2], lambda driver: counts_of(driver.get(SOME[:1])[0]))


def test_a_batch_of_any_size_comes_back_in_order_and_is_counted(bare_site, server, start_fleet):
    publish(bare_site.feed, make_version(bare_site, 1, users=USERS))
    fleet, users = start_fleet(server.port, deadline=10), [*USERS * 10, "", "nobody"]
    fleet.all_give([], lambda driver: driver.get([]))
    fleet.all_give(users, lambda driver: [quota["user_id"] for quota in driver.get(users)])
    for stats in fleet.each(lambda driver: driver.stats()).values():
        assert 0 <= stats.pop("pointer_age") < 60
        assert stats == {"lookups": {"model": 20_000, "fallback unknown_user": 2}, "stale": 20_002, "open": False}


def test_no_batch_mixes_versions_over_100_swaps_under_load(bare_site, server, start_fleet):
    videos, base = {}, make_version(bare_site, 0, users=USERS)

    def swap(number):
        counts, over = (1, number % 8, 1, 8 - number % 8), base if number % 5 else None  # most are then patches
        version = make_version(bare_site, 1, counts, users=len(USERS) + number, over=over)
        assert publish(bare_site.feed, version, allow_drift=True).outcome == "published"
        videos[version.name] = number % 8
        # Readers then lose their copy in the middle of a batch, and not only between two.
        if number % 2:
            live = bare_site.workdir.ledger.last_live().copy_name
            for key in server.client.scan_iter("feedquota:[^{]*", 1000):
                if f":{live}:" not in key:
                    server.client.delete(key)

    def load(driver):
        seen = Counter()
        while not swapping.done():
            seen.update(driver.crowd([USERS[start::8] for start in range(8)], workers=3, seconds=0.1))
            time.sleep(0.1)  # leaves the publisher some of the machine
        return seen

    swap(0)
    fleet = start_fleet(server.port, deadline=10)
    with ThreadPoolExecutor(1) as publisher:
        swapping = publisher.submit(lambda: [swap(number) for number in range(1, 101)])
        batches = fleet.each(load)
        swapping.result()

    for name, seen in batches.items():
        whole = {f"model {version} {count}" for version, count in videos.items()}
        # A batch that loses two copies in a row falls back for some users, but still from one version.
        mixed = [summary for summary in seen if len({kind.partition(" ")[2] for kind in summary.split(";")}) > 1]
        assert not mixed, name
        assert {summary.replace("fallback", "model").split(";")[0] for summary in seen} <= whole, name
        assert len(seen.keys() & whole) > 25, name
        assert sum(seen[summary] for summary in whole) > 0.9 * seen.total(), name
