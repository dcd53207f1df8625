"""Faults of a Sentinel group and of a Cluster."""

import json
import time

import pytest

from clients.suite.outcomes import AWAY, SERVED, USERS, assert_all_recover, assert_all_stop_waiting, outcomes
from feedquota_client.keys import POINTER_CACHE_SECONDS, bucket_of
from tests.support.deployments import (
    cluster_is_whole,
    node_holding,
    start_cluster,
    start_replica,
    start_sentinel,
    wait_for_replica,
)
from tests.support.servers import wait_until

POINTER = "feedquota:{control}:pointer"


@pytest.fixture
def replica(server, start_redis):
    return start_replica(start_redis, server)


@pytest.fixture
def sentinel(server, replica, start_redis):
    return start_sentinel(start_redis, server)


@pytest.fixture
def watched_fleet(sentinel, serve):
    return serve(f"redis+sentinel://127.0.0.1:{sentinel.port}/feeds", sentinel.port, service="feeds")


@pytest.mark.parametrize("fail", ["stop", "freeze"])
def test_a_sentinel_failover(server, replica, sentinel, watched_fleet, fail):
    sentinel.freeze()  # so that the clients give up on the old primary first
    getattr(server, fail)()
    assert_all_stop_waiting(watched_fleet)
    sentinel.thaw()
    wait_until(lambda: sentinel.client.sentinel_master("feeds")["port"] == replica.port, 90)
    assert_all_recover(watched_fleet)


def test_the_sentinels_are_down_and_the_primary_stalls_once(server, sentinel, watched_fleet):
    sentinel.stop()
    server.freeze()
    watched_fleet.all_give(AWAY, outcomes)
    server.thaw()
    assert_all_recover(watched_fleet)


def users_by_node(nodes):
    pointer = json.loads(node_holding(POINTER, nodes).client.get(POINTER))
    users = {node: [] for node in nodes}
    for user in USERS[::20]:
        key = f"feedquota:{pointer['copy']}:{bucket_of(user.encode(), pointer['buckets'])}"
        users[node_holding(key, nodes)].append(user)
    return users


@pytest.mark.parametrize(("fail", "mend"), [("freeze", "thaw"), ("stop", "start")])
def test_the_pointers_shard_is_lost(start_redis, serve, fail, mend):
    nodes = start_cluster(start_redis, "cluster-require-full-coverage no")
    lost = node_holding(POINTER, nodes)
    fleet = serve(lost.url, lost.port, cluster=True)  # it is also the only node that the clients were told of
    users = users_by_node(nodes)
    lost.client.save()
    getattr(lost, fail)()
    time.sleep(POINTER_CACHE_SECONDS)

    everybody = [user for some in users.values() for user in some]
    expected = ["redis_unavailable" if user in users[lost] else None for user in everybody]
    for _ in range(6):  # before and after the breaker opens
        fleet.all_give(expected, lambda driver: [quota["reason"] for quota in driver.get(everybody)])
    fleet.all_give(True, lambda driver: driver.stats()["open"])
    fleet.all_give(SERVED, lambda driver: outcomes(driver, [user for user in everybody if user not in users[lost]]))

    getattr(lost, mend)()
    wait_until(lambda: cluster_is_whole(nodes))
    assert_all_recover(fleet)


@pytest.mark.parametrize("fail", ["stop", "freeze"])
def test_a_cluster_failover(start_redis, serve, fail):
    *primaries, spare = start_cluster(start_redis, "cluster-node-timeout 2000", spare=1)
    lost = node_holding(POINTER, primaries)
    wait_until(
        lambda: spare.client.execute_command("CLUSTER", "REPLICATE", lost.client.execute_command("CLUSTER", "MYID"))
    )
    wait_for_replica(lost)
    fleet = serve(lost.url, lost.port, cluster=True)
    survivors = [spare, *(node for node in primaries if node is not lost)]

    def has_failed_over():
        fleet.each(outcomes)
        return spare.client.info("replication")["role"] == "master" and cluster_is_whole(survivors)

    getattr(lost, fail)()
    wait_until(has_failed_over, 90)
    assert_all_recover(fleet)
