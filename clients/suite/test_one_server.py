"""Faults of one server, and of the network before it."""

import json
import time
from collections import Counter

import pytest

from clients.suite.drivers import CLIENTS
from clients.suite.outcomes import (
    RECOVERY_SECONDS,
    SERVED,
    SOME,
    USERS,
    assert_all_recover,
    assert_all_serve_within,
    assert_all_stop_waiting,
    counts_of,
    outcomes,
)
from feedquota_client.keys import POINTER_CACHE_SECONDS, bucket_of
from tests.support.deployments import make_certificate
from tests.support.servers import free_port

POINTER = "feedquota:{control}:pointer"


@pytest.mark.parametrize(("fail", "mend"), [("freeze", "thaw"), ("stop", "start")])
def test_redis_frozen_or_killed_and_restarted(server, serve, fail, mend):
    fleet = serve(server.url, server.port)
    server.client.save()
    fleet.each(lambda driver: driver.crowd([SOME[:1]], workers=16, seconds=0.3))  # fills the pools
    for outage in (0, 6):  # the longer one outlasts the libraries' timeouts, and builds up their backoff
        getattr(server, fail)()
        assert_all_stop_waiting(fleet)
        time.sleep(outage)
        getattr(server, mend)()
        assert_all_recover(fleet)
        fleet.all_give(False, lambda driver: driver.stats()["open"])


def test_connecting_over_tls_takes_longer_than_the_deadline(start_redis, start_proxy, serve, tmp_path):
    (config, certificate), port = make_certificate(tmp_path), free_port()
    server, proxy = start_redis(f"tls-port {port}", *config, password="pw"), start_proxy(port)
    fleet = serve(f"redis://:pw@127.0.0.1:{server.port}", proxy.port, authority=certificate, password="pw")
    proxy.connect_delay = 0.3
    server.freeze()
    fleet.each(outcomes)
    server.thaw()
    assert_all_recover(fleet)
    proxy.cut_connections()
    assert_all_recover(fleet)


@pytest.mark.parametrize(("fault", "seconds"), [("reply_delay", 0.3), ("byte_delay", 0.02)])
def test_replies_come_late_or_byte_by_byte(server, start_proxy, serve, fault, seconds):
    proxy = start_proxy(server.port)
    fleet = serve(server.url, proxy.port)
    setattr(proxy, fault, seconds)
    for _ in range(5):
        fleet.all_give(True, lambda driver: ("fallback", "redis_unavailable") in outcomes(driver))
    setattr(proxy, fault, 0)
    assert_all_recover(fleet)


def test_a_firewall_forgets_every_open_connection(server, start_proxy, serve):
    proxy = start_proxy(server.port)
    fleet = serve(server.url, proxy.port)
    for driver in fleet.drivers.values():
        driver.crowd([SOME[:1]], workers=64, seconds=0.3)
    assert_all_serve_within(fleet, 30)
    proxy.forget_connections()
    # The clients have first to find out, which takes three deadlines and a timeout of a second.
    assert_all_serve_within(fleet, 2 + RECOVERY_SECONDS)


def test_junk_costs_only_the_users_that_it_is_stored_for(server, serve):
    fleet = serve(server.url, server.port, deadline=10)
    pointer, vectors = json.loads(server.client.get(POINTER)), json.loads((CLIENTS / "vectors.json").read_text())
    keys = {user: f"feedquota:{pointer['copy']}:{bucket_of(user.encode(), pointer['buckets'])}" for user in USERS}
    junk = [case["value"] for case in vectors["lookups"] if case["reason"] == "bad_value"]
    junk += [b"\xff\xfe\x00", b"0|" + b"1," * 500_000 + b"|"]
    expected = dict.fromkeys(USERS)
    for user, value in zip(USERS, junk, strict=False):
        server.client.hset(keys[user], user, value)
        expected[user] = "bad_value"
    lost, overwritten, *_ = sorted(set(keys.values()))
    server.client.delete(lost)
    server.client.set(overwritten, "no hash")
    for key, reason in {lost: "missing_bucket", overwritten: "bad_value"}.items():
        expected |= {user: reason for user in USERS if keys[user] == key}

    assert Counter(expected.values())[None] > 1700
    for quotas in fleet.each(lambda driver: driver.get(USERS)).values():
        assert {quota["user_id"]: quota["reason"] for quota in quotas} == expected
        assert all(counts_of(quota) == [1, 4, 3, 2] for quota in quotas)
    fleet.all_give(False, lambda driver: driver.stats()["open"])


def test_the_last_good_pointer_outlives_a_bad_one(server, serve):
    fleet, pointer = serve(server.url, server.port, deadline=10), json.loads(server.client.get(POINTER))
    for spoil in (
        lambda: server.client.set(POINTER, json.dumps(pointer | {"buckets": 0})),
        lambda: server.client.delete(POINTER),
        lambda: server.client.rpush(POINTER, "no string"),
    ):
        spoil()
        time.sleep(POINTER_CACHE_SECONDS)
        fleet.all_give(SERVED, outcomes)
    fleet.all_give(True, lambda driver: driver.stats()["pointer_age"] > 3 * POINTER_CACHE_SECONDS)
