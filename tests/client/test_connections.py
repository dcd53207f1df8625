"""The Python readers' own connections on a bad day. clients/suite has the faults that all clients share."""

import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest import mock

import pytest

from feedquota_client import AsyncQuotaReader, QuotaReader
from feedquota_client.breaker import Breaker
from tests.support.deployments import make_certificate, start_cluster, wait_for_replica
from tests.support.servers import free_port, wait_until
from tests.support.versions import make_version, publish

USER = "u0000001"


def serves(reader):
    return reader.get(USER).source == "model"


def open_the_breaker(reader):
    wait_until(lambda: not serves(reader) and reader.stats().breaker == "open")


def test_a_connection_that_takes_longer_than_a_lookup_is_still_used(live, server, start_proxy, open_reader):
    proxy = start_proxy(server.port)
    server.client.config_set("requirepass", "pw")  # so that connecting waits for an answer
    reader = open_reader(f"redis://:pw@127.0.0.1:{proxy.port}", deadline=0.1)
    proxy.connect_delay = 0.3
    proxy.cut_connections()
    assert not serves(reader)
    wait_until(lambda: serves(reader))


def test_connections_that_died_while_idle_cost_no_lookup(live, server, open_reader):
    reader = open_reader(server.url)
    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(serves, [reader] * 500))
    server.client.client_kill_filter(_type="normal", skipme=True)
    assert serves(reader)


def test_connections_that_a_firewall_forgot_are_replaced(live, server, start_proxy, open_reader):
    proxy = start_proxy(server.port)
    reader = open_reader(proxy.url, deadline=0.1)
    with ThreadPoolExecutor(64) as threads:
        list(threads.map(serves, [reader] * 2000))
    proxy.forget_connections()
    wait_until(lambda: serves(reader), 10)


def test_a_crowd_shares_the_connections_that_redis_allows(live, server, open_reader):
    server.client.config_set("maxclients", 4)
    reader = open_reader(server.url)
    with ThreadPoolExecutor(64) as threads:
        assert all(threads.map(serves, [reader] * 3000))
    assert reader.stats().lookups == {("model", None): 3000}


def test_a_pool_grows_although_its_first_callers_run_out_of_time(live, server, start_proxy):
    proxy = start_proxy(server.port)
    proxy.reply_delay = 0.05
    reader = QuotaReader.from_url(proxy.url, deadline=0.3)
    with ThreadPoolExecutor(32) as threads:
        wait_until(lambda: all(list(threads.map(serves, [reader] * 200))))


def test_a_new_reader_in_a_process_that_is_far_behind_does_not_blame_redis(live, server):
    reader = QuotaReader.from_url(server.url)

    def handle_a_request(_):
        served = serves(reader)
        any(number < 0 for number in range(100_000))  # the service's own work, which holds the interpreter
        return served

    with ThreadPoolExecutor(32) as threads:
        assert sum(threads.map(handle_a_request, range(200))) > 160


def test_a_process_that_cannot_start_a_thread_falls_back_and_then_recovers(live, server):
    reader = QuotaReader.from_url(server.url, deadline=0.1)
    server.freeze()
    with mock.patch.object(threading.Thread, "start", side_effect=RuntimeError("can't start new thread")):
        assert not any(serves(reader) for _ in range(5))
    server.thaw()
    wait_until(lambda: serves(reader))


def test_a_late_reply_never_reaches_the_next_lookup(live, server, open_reader):
    reader = open_reader(server.url, deadline=0.2)
    server.freeze()
    assert reader.get(USER).reason == "redis_unavailable"
    server.thaw()
    assert wait_until(lambda: {reader.get("nobody").reason} - {"redis_unavailable"}) == {"unknown_user"}


def test_an_open_breaker_neither_asks_nor_waits_and_the_log_stays_short(live, server, open_reader, caplog):
    reader = open_reader(server.url, deadline=0.5)
    server.freeze()
    open_the_breaker(reader)
    # Waiting for each would take over an hour.
    assert {reader.get(USER).reason for _ in range(10_000)} == {"redis_unavailable"}
    # Another test's reader may still be looking for its own server.
    own = [line for line in caplog.messages if "127.0.0.1" not in line or f":{server.port}" in line]
    assert 1 <= len(own) <= 4
    server.client.close()
    server.thaw()
    wait_until(lambda: reader.stats().breaker == "closed")
    assert server.client.info("commandstats")["cmdstat_hmget"]["calls"] < 100


def test_one_stall_is_one_failure_however_many_lookups_it_fails():
    breaker, before = Breaker(), time.monotonic()
    assert not any(breaker.note_failure(OSError(), before) for _ in range(64))
    assert [breaker.note_failure(OSError(), time.monotonic()) for _ in range(3)] == [False, True, False]


def test_an_id_too_large_for_the_sockets_buffer_does_not_outlast_the_deadline(live, server, open_reader):
    reader = open_reader(server.url, deadline=0.1)
    server.freeze()
    assert reader.get("u" * 20_000_000).reason == "redis_unavailable"
    server.thaw()
    wait_until(lambda: serves(reader))


def test_a_reader_made_while_redis_is_down_finds_it_later(live, server, open_reader):
    server.client.save()
    server.stop()
    reader = open_reader(server.url)
    assert reader.get(USER).source == "unavailable"
    assert reader.stats().breaker == "open"
    server.start()
    wait_until(lambda: serves(reader))


def test_close_ends_the_connections_and_threads_and_a_later_lookup_still_works(live, server, open_reader):
    def own_threads():
        return {thread for thread in threading.enumerate() if thread.name.startswith("feedquota")}

    others = own_threads()
    reader = open_reader(server.url, deadline=0.1)
    server.freeze()
    open_the_breaker(reader)
    reader.close()
    wait_until(lambda: own_threads() <= others)
    server.thaw()
    wait_until(lambda: len(server.client.client_list()) == 1)
    wait_until(lambda: serves(reader))


def in_a_child(check):
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_its_own_connections_breaker_and_counts(live, server):
    reader = QuotaReader.from_url(server.url, deadline=1)
    assert serves(reader)
    assert in_a_child(lambda: serves(reader) and reader.stats().lookups == {("model", None): 1})
    server.client.config_resetstat()
    assert serves(reader)
    assert server.client.info("stats")["total_connections_received"] == 0

    server.freeze()
    open_the_breaker(reader)
    assert in_a_child(lambda: os.kill(server.process.pid, signal.SIGCONT) or wait_until(lambda: serves(reader)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_async_reader_moves_to_a_new_loop_and_a_child_leaves_its_parents_alone(live, server):
    reader = AsyncQuotaReader.from_url(server.url, deadline=5)

    def serves_on_a_new_loop():
        return asyncio.run(reader.get(USER)).source == "model"

    async def around_a_fork():
        await reader.get(USER)
        assert await asyncio.to_thread(in_a_child, serves_on_a_new_loop)
        return await reader.get(USER)

    assert serves_on_a_new_loop()
    assert asyncio.run(around_a_fork()).source == "model"


def test_the_loop_runs_while_redis_is_frozen_and_a_cancelled_lookup_harms_no_other(live, server):
    async def story():
        async with AsyncQuotaReader.from_url(server.url, deadline=30) as reader:
            server.freeze()
            lookups = [asyncio.create_task(reader.get(user)) for user in (USER, "nobody", USER)]
            await asyncio.sleep(0.1)
            assert not any(lookup.done() for lookup in lookups)
            lookups[0].cancel()
            server.thaw()
            return [quota.reason for quota in await asyncio.gather(*lookups[1:])]

    assert asyncio.run(story()) == ["unknown_user", None]


def test_callers_who_always_cancel_still_get_a_silent_connection_replaced(live, server, start_proxy):
    proxy = start_proxy(server.port)

    async def story():
        async with asyncio.timeout(30), AsyncQuotaReader.from_url(proxy.url, deadline=0.3) as reader:
            proxy.forget_connections()
            while ("model", None) not in reader.stats().lookups:
                with suppress(TimeoutError):
                    await asyncio.wait_for(reader.get(USER), 0.05)
        return reader.stats().lookups

    assert asyncio.run(story())["fallback", "redis_unavailable"] >= 3


def test_closing_during_a_lookup_leaves_no_task_behind(live, server):
    async def story():
        reader = await AsyncQuotaReader.from_url(server.url, deadline=30)
        server.freeze()
        lookup = asyncio.create_task(reader.get(USER))
        await asyncio.sleep(0.05)
        await reader.close()
        return (await lookup).reason, len(asyncio.all_tasks())

    assert asyncio.run(story()) == ("redis_unavailable", 1)


def test_a_node_that_has_left_the_cluster_is_no_longer_asked(start_redis, bare_site, open_reader):
    old, new = start_cluster(start_redis, shards=1, spare=1)
    old_id = old.client.execute_command("CLUSTER", "MYID")
    wait_until(lambda: new.client.execute_command("CLUSTER", "REPLICATE", old_id))
    wait_for_replica(old)
    publish(bare_site.configure(redis={"url": old.url}).feed, make_version(bare_site, 1))
    reader = open_reader(f"redis://127.0.0.1:{old.port},127.0.0.1:{new.port}")
    new.client.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")
    wait_until(lambda: old.client.info("replication")["role"] == "slave")
    new.client.execute_command("CLUSTER", "FORGET", old_id)
    old.client.execute_command("CLUSTER", "RESET")
    wait_until(lambda: serves(reader))


def test_a_cluster_whose_acl_hides_its_slots_is_named(start_redis, bare_site, open_reader, caplog):
    narrow = "user mixer on >secret ~feedquota:* +get +hmget +ping"
    cluster, single = start_cluster(start_redis, narrow)[0], start_redis(narrow)
    publish(bare_site.configure(redis={"url": single.url}).feed, make_version(bare_site, 1))
    assert serves(open_reader(f"redis://mixer:secret@127.0.0.1:{single.port}"))
    assert not serves(open_reader(f"redis://mixer:secret@127.0.0.1:{cluster.port}"))
    wait_until(lambda: "this is a Cluster, and the user's ACL lacks +cluster|slots" in caplog.text)
    assert "secret" not in caplog.text


def test_a_tls_cluster_that_announces_addresses_gets_advice_that_works(start_redis, tmp_path, open_reader, caplog):
    (config, certificate), port = make_certificate(tmp_path, "DNS:localhost"), free_port()
    cluster = ["cluster-enabled yes", f"cluster-port {free_port()}", "tls-cluster yes", "cluster-announce-ip 127.0.0.1"]
    node = start_redis(f"tls-port {port}", *config, *cluster)
    node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    wait_until(lambda: "cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO"))
    url = f"rediss://localhost:{port}?ssl_ca_certs={certificate}"
    assert open_reader(url).get(USER).reason == "redis_unavailable"
    assert "have it announce hostnames" in caplog.text
    assert open_reader(f"{url}&ssl_check_hostname=false").get(USER).reason == "not_published"
