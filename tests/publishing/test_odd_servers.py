"""Lost replies, managed services, busy caches and wrong clocks."""

import itertools
import json
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
import redis

from feedquota_client.blocking import BlockingTransport
from pipeline.errors import Refused
from pipeline.publishing import connection
from tests.support.servers import wait_until
from tests.support.versions import make_version, publish, publish_days

POINTER = "feedquota:{control}:pointer"


@pytest.fixture
def small_parts():
    """Not here: 10,000 users would have so many parts that Spark would write them."""


@pytest.fixture
def site(bare_site):
    return bare_site


def test_whichever_reply_is_lost_a_round_is_published_once(site, server):
    run, previous = BlockingTransport.run, publish_days(site, [1], users=100)[0]
    for lost in itertools.count():
        exchanges = itertools.count()

        def losing_one(transport, steps, lost=lost, exchanges=exchanges):
            replies = run(transport, steps)
            return [redis.ConnectionError("reset")] if next(exchanges) == lost else replies

        version = make_version(site, 2, users=101 + lost)
        with mock.patch.object(BlockingTransport, "run", losing_one):
            assert publish(site.feed, version).outcome == "published", lost
        assert site.status("version", "previous") == (version.name, previous)
        previous = version.name
        if next(exchanges) <= lost:
            break
    assert lost > 20
    assert site.cli("verify").code == 0


def test_an_info_without_the_memory_settings_does_not_stop_a_publish(site, monkeypatch):
    parse = connection.parse_info
    monkeypatch.setattr(
        connection, "parse_info", lambda reply: {k: v for k, v in parse(reply).items() if "mem" not in k}
    )
    publish_days(site, [1])


def fill(server, policy, **expiry):
    for number in range(400):
        server.client.set(f"cache:{number}", "x" * 10_000, **expiry)
    server.client.config_set("maxmemory-policy", policy)
    server.client.config_set("maxmemory", server.client.info()["used_memory"] + 100_000)


def test_a_full_cache_evicts_its_own_keys_for_a_new_version(site, server):
    fill(server, "volatile-lru", ex=600)
    time.sleep(2)  # Redis tells keys' ages apart only by the second
    publish_days(site, [1], users=10_000)
    assert server.client.info()["evicted_keys"] > 0
    assert site.cli("verify").code == 0


def test_a_full_server_with_nothing_to_evict_is_refused_unless_the_check_is_off(site, server):
    fill(server, "volatile-lru")
    version = make_version(site, 1, users=10_000)
    assert site.cli("stage", "publish", version.ref).code == 3
    assert "out of memory" in site.configure(redis={"check_room": False}).cli("stage", "publish", version.ref).err


@contextmanager
def clock_off_by(hours):
    now = time.time_ns
    with mock.patch("time.time_ns", lambda: now() + hours * 3600 * 10**9):
        yield


@pytest.mark.parametrize("hours", [6, -6])
def test_the_later_round_wins_whoevers_clock_is_wrong_and_old_copies_go(site, server, hours):
    for number in range(6):
        with clock_off_by(hours if number % 3 else 0):
            version = make_version(site, 1, users=1000 + number)
            assert publish(site.feed, version).outcome == "published", number
        time.sleep(0.55)  # a correction is in whole seconds
    assert abs(site.workdir.ledger.last_live().went_live - datetime.now(UTC)) < timedelta(minutes=1)
    wait_until(lambda: len(server.copies()) == 2, seconds=10)


def test_a_cutoff_in_the_future_is_refused_and_one_that_is_live_already_does_not_stand_in_the_way(site, server):
    publish_days(site, [1])
    later = datetime.now(UTC) + timedelta(hours=6)
    with pytest.raises(Refused, match="in the future by Redis's clock"):
        publish(site.feed, make_version(site, 2).changed(cutoff=later))

    since = int(later.timestamp() * 1e6)
    skewed = {"cutoff": f"{later:%FT%TZ}", "ticket": since, "live_since": since}
    server.client.set(POINTER, json.dumps(json.loads(server.client.get(POINTER)) | skewed))
    publish_days(site, (2, 3, 4))
    wait_until(lambda: len(server.copies()) == 2, seconds=10)
