"""Every client gives the same answers."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clients.suite.contexts import change_arms, random_context
from clients.suite.outcomes import SOME, USERS, counts_of, outcomes
from feedquota_client.keys import Keys, bucket_of
from tests.support.site import march
from tests.support.versions import SLOTS, make_version, publish

VALUES = {name: ["1", "true", "首页", ""] for name in ("surface", "Surface", "设备", "a", "b", "c", "d", "e")}
JUNK = [None, True, 0, -1, 1, 1.0, 1e4, 0.5, 1_000_000, 1_000_001, 2**32 + 1, 2**64 + 1, "1", "surface", [], {}, [1]]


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


def any_multiplier(rng):
    return rng.choice([1, 1_000_000, rng.randint(1, 1_000_000), *[rng.randint(5000, 20_000)] * 7])


def any_context(rng):
    names = rng.sample([*VALUES, "unknown"], rng.choice([0, 0, 1, 2, 3, 9]))
    return {name: rng.choice([*VALUES["surface"], "unknown"]) for name in names}


def with_junk(rng, part):
    """A copy of some JSON in which one part, at any depth, is replaced or missing."""
    if not isinstance(part, (list, dict)) or rng.random() < 0.15:
        return rng.choice(JUNK)
    place, changed = rng.choice(list(part) if isinstance(part, dict) else range(len(part))), part.copy()
    changed[place] = with_junk(rng, part[place])
    if rng.random() < 0.05:
        del changed[place]
    return changed


def context_stats(driver):
    stats = driver.stats()
    return stats["with_context"], stats["unknown_context"]


def test_all_agree_on_10_000_random_lookups_of_a_real_round(site, server, start_fleet):
    rng = random.Random(0)
    users = [rng.choice(["u", "00", "用户", "Zoë ", "🎬", "{a}:"]) + str(number) for number in range(5000)]
    records = site.quotas(publish_an_experiment(site, users))
    change_arms(
        server, lambda arms: [arm | {"context": random_context(VALUES, lambda: any_multiplier(rng))} for arm in arms]
    )
    lookups = [
        {
            "users": [rng.choice(users) if rng.random() < 0.9 else f"new-é{number}"],
            "count": rng.choice([None, None, 0, 1, rng.randrange(60), rng.randrange(10_001)]),
            "request_id": rng.choice([None, "", f"r{number}", f"запрос-{number}"]),
            "available": {slot: rng.randrange(8) for slot in SLOTS if rng.random() < 0.5},
            "context": any_context(rng),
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
    given = [lookup["context"] for lookup, quota in zip(lookups, answers["go"], strict=True) if quota["counts"]]
    known = [[value in VALUES.get(name, ()) for name, value in context.items()] for context in given]
    fleet.all_give((sum(map(any, known)), len(known) - sum(map(all, known))), context_stats)
    for quota in fleet.drivers["java"].get(users):
        assert list(quota["counts"].values()) == records[quota["user_id"]]["counts"]


def test_all_agree_on_which_contexts_are_damaged_and_still_serve_the_quota(bare_site, server, start_fleet):
    rng, users = random.Random(0), USERS[:500]
    publish(bare_site.feed, make_version(bare_site, 1, users=users))
    row = [120_000, 30_000, 10_000, 15_000]  # turns 1:4:3:2 into 4:4:1:1
    sound = [{"name": name, "users": {"home": row}, "fallback": {"home": row}} for name in ("surface", "device")]
    contexts = [sound, *(with_junk(rng, sound) for _ in users[1:])]
    pointer = change_arms(server, lambda arms: [arms[0] | {"context": context} for context in contexts])
    for arm, user in enumerate(users):
        key = Keys("feedquota").bucket(pointer["copy"], bucket_of(user.encode(), pointer["buckets"]))
        server.client.hset(key, user, f"{arm}|1,4,3,2|1000,4000,3000,2000")

    fleet = start_fleet(server.port, deadline=10)
    quotas = fleet.drivers["python"].get(users, context={"surface": "home"})
    assert {quota["source"] for quota in quotas} == {"model"}
    pages = Counter(tuple(counts_of(quota)) for quota in quotas)
    assert pages[1, 4, 3, 2] > 300
    assert pages[4, 4, 1, 1] > 20
    fleet.all_give(quotas, lambda driver: driver.get(users, context={"surface": "home"}))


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
        assert stats.pop("with_context") == stats.pop("unknown_context") == 0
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
