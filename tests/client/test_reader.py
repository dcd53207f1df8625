import json

import pytest

from feedquota_client import keys
from tests.support.servers import free_port, wait_until
from tests.support.versions import assert_whole, make_version, polling, publish, user_ids


def test_a_known_user_gets_their_quota_at_any_count(bare_site, server, open_reader):
    version = make_version(bare_site, 1, users=["007", "7", "用户 {1}\r\n"])
    publish(bare_site.feed, version)
    reader = open_reader(server.url)
    quota = reader.get("用户 {1}\r\n")
    assert quota.counts == {"article": 1, "video": 4, "mini_video": 3, "post": 2}
    assert quota.shares == {"article": 0.1, "video": 0.4, "mini_video": 0.3, "post": 0.2}
    assert quota.source == "model"
    assert quota.reason is None
    assert quota.day == "2026-03-01"
    assert quota.arm == "default"
    assert quota.version == version.name
    assert quota.stale is True
    assert list(reader.get("007", count=5).counts.values()) == [1, 2, 1, 1]
    assert [quota.reason for quota in reader.get_many(["7", "07", ""])] == [None, "unknown_user", "unknown_user"]


def test_a_lookup_is_one_command(bare_site, server, monkeypatch, open_reader):
    monkeypatch.setattr(keys, "POINTER_CACHE_SECONDS", 600)
    publish(bare_site.feed, make_version(bare_site, 1))
    reader = open_reader(server.url)
    server.client.config_resetstat()
    reader.get("u0000001", count=7)
    calls = {name: stats["calls"] for name, stats in server.client.info("commandstats").items() if "config" not in name}
    assert calls == {"cmdstat_hmget": 1}


def test_a_reader_polling_through_publishes_sees_whole_versions_only(bare_site, server):
    mixes = [(1, 4, 3, 2), (2, 4, 3, 1), (1, 4, 3, 2), (1, 5, 3, 1)]
    versions = [make_version(bare_site, day + 1, mix, users=20_000 + 100 * day) for day, mix in enumerate(mixes)]
    publish(bare_site.feed, versions[0])
    with polling(server.url, 20_000) as seen:
        for version in versions[1:]:
            assert publish(bare_site.feed, version).outcome == "published"
        wait_until(lambda: seen[-1].version == versions[-1].name)
    assert_whole(seen, bare_site)
    assert [quota.version for quota in seen] == sorted(quota.version for quota in seen)
    wait_until(lambda: len(server.copies()) == 2)
    assert all(server.client.ttl(key) == -1 for key in server.client.scan_iter())


def test_a_lost_bucket_is_told_apart_from_an_unknown_user(bare_site, server, open_reader):
    publish(bare_site.feed, make_version(bare_site, 1))
    reader = open_reader(server.url)
    server.client.flushall()
    quota = reader.get("u0000001")
    assert quota.source == "fallback"
    assert quota.reason == "missing_bucket"
    assert list(quota.counts.values()) == [1, 4, 3, 2]


def test_before_any_pointer_the_callers_default_serves(server, open_reader):
    quota = open_reader(server.url, default={"article": 1, "video": 3}).get("u", count=8)
    assert quota.source == "fallback"
    assert quota.reason == "not_published"
    assert quota.counts == {"article": 2, "video": 6}
    quota = open_reader(f"redis://127.0.0.1:{free_port()}").get("u")
    assert quota.source == "unavailable"
    assert quota.reason == "redis_unavailable"
    assert quota.counts == {}


def test_unknown_pointer_keys_are_ignored_and_a_newer_format_is_not_misread(bare_site, server, open_reader):
    publish(bare_site.feed, make_version(bare_site, 1))
    key = "feedquota:{control}:pointer"
    pointer = json.loads(server.client.get(key))
    server.client.set(key, json.dumps(pointer | {"novelty": 1}))
    assert open_reader(server.url).get("u0000001").source == "model"
    server.client.set(key, json.dumps(pointer | {"format": 99}))
    assert open_reader(server.url).get("u0000001").source == "unavailable"


@pytest.mark.parametrize(("fail", "mend"), [("stop", "start"), ("freeze", "thaw")])
def test_without_redis_the_reader_falls_back_and_then_recovers_by_itself(live, server, fail, mend, open_reader):
    server.client.save()
    reader = open_reader(server.url, deadline=0.1)
    getattr(server, fail)()
    quotas = [reader.get("u0000001") for _ in range(10)]
    assert {(quota.source, quota.reason, sum(quota.counts.values())) for quota in quotas} == {
        ("fallback", "redis_unavailable", 10)
    }
    getattr(server, mend)()
    wait_until(lambda: reader.get("u0000001").source == "model")


def test_a_batch_that_loses_its_copy_midway_is_read_again_from_the_new_version(
    live, bare_site, server, open_reader, monkeypatch
):
    monkeypatch.setattr(keys, "POINTER_CACHE_SECONDS", 600)
    reader, old = open_reader(server.url), bare_site.workdir.ledger.last_live()
    newer = make_version(bare_site, 2, (2, 4, 3, 1))
    publish(bare_site.feed, newer)
    by_bucket = sorted(user_ids(1000), key=lambda user: keys.bucket_of(user.encode(), old.buckets))
    server.client.delete(f"feedquota:{old.copy_name}:{old.buckets - 1}")
    quotas = reader.get_many(by_bucket)
    assert {(quota.source, quota.version, quota.counts["article"]) for quota in quotas} == {("model", newer.name, 2)}
    assert reader.stats().lookups == {("model", None): 1000}


def test_one_damaged_value_costs_one_user(live, bare_site, server, open_reader):
    pointer = bare_site.workdir.ledger.last_live()
    server.client.hset(
        f"feedquota:{pointer.copy_name}:{keys.bucket_of(b'u0000001', pointer.buckets)}", "u0000001", "9|"
    )
    assert [quota.reason for quota in open_reader(server.url).get_many(user_ids(3))] == [None, "bad_value", None]


def test_over_many_requests_a_small_taste_gets_its_share_and_each_request_repeats(bare_site, server, open_reader):
    sampled = {"rounding": "sampled", "fallback": [400, 5000, 3000, 1600]}
    publish(bare_site.feed, make_version(bare_site, 1, **sampled))
    reader = open_reader(server.url)
    pages = [reader.get("new", request_id=str(request)).counts for request in range(10_000)]
    assert sum(page["article"] for page in pages) / 100_000 == pytest.approx(0.04, abs=3 * 0.049 / 100)
    assert [reader.get("new", request_id=str(request)).counts for request in range(50)] == pages[:50]
    assert reader.get("new").counts == {"article": 0, "video": 5, "mini_video": 3, "post": 2}


def test_short_supply_respects_caps_and_says_when_the_page_stays_short(bare_site, server, open_reader):
    publish(bare_site.feed, make_version(bare_site, 1, caps=[2, 10, 10, 10]))
    reader = open_reader(server.url)
    quota = reader.get("u0000001", available={"video": 1}, request_id="unused with closest rounding")
    assert list(quota.counts.values()) == [1, 1, 5, 3]
    assert quota.unfilled == 0
    quota = reader.get("u0000001", available={"video": 1, "mini_video": 0, "post": 3})
    assert list(quota.counts.values()) == [2, 1, 0, 3]
    assert quota.unfilled == 4
    assert bare_site.cli("get", "u0000001", "--count", 5, "--available", "video=0", "--json").json["unfilled"] == 0
    assert bare_site.cli("get", "u0000001", "--available", "vidoe=0").code == 2
