"""Lookups with a context. The arithmetic and the shapes of damage are among the vectors."""

import enum
import json
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedquota_client import Stats, keys
from feedquota_client.context import Context
from feedquota_client.version import Version
from tests.client.test_vectors import ANY_JSON, NAMES, VECTORS
from tests.support.versions import make_version, publish, user_ids

USER = "u0000001"
STORED = [1, 4, 3, 2]
# For shares of 1:4:3:2, these give 4:4:1:1 and 1:2:3:4.
MORE_ARTICLES, MORE_POSTS = [120_000, 30_000, 10_000, 15_000], [10_000, 5_000, 10_000, 20_000]
SPELLINGS = ["home", "1", "-3", "true", "false", "é", "2.5"]
CONTEXT = [{"name": "surface", "users": dict.fromkeys(SPELLINGS, MORE_ARTICLES), "fallback": {"home": MORE_POSTS}}]
HOME = {"surface": "home"}


class Surface(str, enum.Enum):  # noqa: UP042 - unlike a StrEnum's, its str() is not its value
    HOME = "home"


@pytest.fixture
def reader(bare_site, server, open_reader, monkeypatch):
    monkeypatch.setattr(keys, "POINTER_CACHE_SECONDS", 600)
    publish(bare_site.feed, make_version(bare_site, 1, context=CONTEXT))
    return open_reader(server.url, deadline=1)


def counts(quota):
    return list(quota.counts.values())


def context_stats(reader):
    stats = reader.stats()
    return stats.with_context, stats.unknown_context


def test_users_and_the_fallback_have_multipliers_of_their_own(reader):
    known, new = reader.get_many([USER, "new"], context=HOME)
    assert known.counts == {"article": 4, "video": 4, "mini_video": 1, "post": 1}
    assert known.shares == {"article": 0.4, "video": 0.4, "mini_video": 0.1, "post": 0.1}
    assert counts(new) == [1, 2, 3, 4]
    assert counts(reader.get(USER)) == STORED
    assert context_stats(reader) == (2, 0)


def test_a_lookup_with_context_is_one_command(reader, server):
    server.client.config_resetstat()
    assert counts(reader.get(USER, context=HOME)) == [4, 4, 1, 1]
    calls = {name: stats["calls"] for name, stats in server.client.info("commandstats").items() if "config" not in name}
    assert calls == {"cmdstat_hmget": 1}


def test_the_fallback_keeps_its_context_while_redis_is_away(reader, server):
    server.stop()
    quota = reader.get(USER, context=HOME)
    assert quota.reason == "redis_unavailable"
    assert counts(quota) == [1, 2, 3, 4]


def test_a_value_is_matched_by_its_spelling(reader):
    values = [1, -3, 1.0, True, False, b"home", "é".encode(), bytearray(b"1"), Surface.HOME]
    values += [2.5, np.True_, np.int8(1), np.float32(1), np.str_("home")]
    for value in values:
        assert counts(reader.get(USER, context={"surface": value})) == [4, 4, 1, 1], value
    assert context_stats(reader) == (len(values), 0)


def test_any_other_value_is_unknown_and_none_is_skipped(reader):
    values = ["Home", "", 0, 1.5, float("nan"), float("inf"), 10**5000, b"\xff", "\ud800", ["home"], {}, object()]
    values += [np.array([1, 1]), 1j]
    for value in values:
        assert counts(reader.get(USER, context={"surface": value})) == STORED
    assert counts(reader.get(USER, context={"surface": None})) == STORED
    assert counts(reader.get(USER, context={None: "home", 1: "home"})) == STORED
    assert context_stats(reader) == (0, len(values) + 1)


def test_default_shares_take_no_context(server, open_reader):
    with_default, without = open_reader(server.url, default={"article": 1, "video": 4}), open_reader(server.url)
    assert counts(with_default.get(USER, context=HOME)) == [2, 8]
    assert context_stats(with_default) == (0, 1)
    assert without.get(USER, context=HOME).source == "unavailable"
    assert context_stats(without) == (0, 0)


def test_a_batch_that_is_read_again_is_counted_once(reader, bare_site, server):
    old = bare_site.workdir.ledger.last_live()
    newer = make_version(bare_site, 2, (2, 4, 3, 1), context=CONTEXT)
    publish(bare_site.feed, newer)
    by_bucket = sorted(user_ids(1000), key=lambda user: keys.bucket_of(user.encode(), old.buckets))
    server.client.delete(f"feedquota:{old.copy_name}:{old.buckets - 1}")
    assert {quota.version for quota in reader.get_many(by_bucket, context=HOME | {"device": "tv"})} == {newer.name}
    assert context_stats(reader) == (1000, 1000)


def test_released_calls_still_make_stats():
    assert Stats({}, 0, None, "closed").with_context == 0


def version_with(**changes):
    pointer = VECTORS["pointer"] | {"experiment": None, "arms": [VECTORS["pointer"]["arms"][0] | changes]}
    return Version.parse(json.dumps(pointer).encode(), NAMES)


def test_damaged_multipliers_are_logged(caplog):
    version_with(context=[{"name": "surface", "users": {"home": [1, 2]}, "fallback": {}}])
    assert "Ignoring the context of the arm 'plain': a table is missing, or has a row that is not 4 long" in caplog.text


def cut(total):
    """Four whole numbers that sum to `total`."""
    ends = st.lists(st.integers(0, total), min_size=3, max_size=3).map(sorted)
    return ends.map(lambda ends: np.diff([0, *ends, total]).tolist())


def four(numbers):
    return st.lists(numbers, min_size=4, max_size=4)


@given(
    shares=cut(10_000),
    page=cut(10),
    below=four(st.integers(0, 10)),
    above=four(st.integers(0, 10)),
    rows=st.lists(four(st.integers(1, 1_000_000) | st.sampled_from([1, 1_000_000])), min_size=1, max_size=8),
    count=st.integers(0, 60) | st.just(10_000),
    rounding=st.sampled_from(["sampled", "closest"]),
    request_id=st.none() | st.text(max_size=3),
)
def test_floors_caps_and_sums_hold_in_any_context(shares, page, below, above, rows, count, rounding, request_id):
    floors, caps = np.subtract(page, below).clip(0).tolist(), np.add(page, above).clip(0, 10).tolist()
    context = [{"name": str(name), "users": {"v": row}, "fallback": {}} for name, row in enumerate(rows)]
    version = version_with(floors=floors, caps=caps, rounding=rounding, salt=7, context=context)
    value = f"0|{','.join(map(str, page))}|{','.join(map(str, shares))}".encode()
    given = Context({entry["name"]: "v" for entry in context})
    quota = version.quota(USER, value, count, request_id, given)

    assert given.applied == 1
    assert sum(counts(quota)) == count
    assert sum(round(share * 10_000) for share in quota.shares.values()) == 10_000
    for slot, (places, share) in enumerate(zip(counts(quota), quota.shares.values(), strict=True)):
        assert Fraction(floors[slot] * count, 10) - 1 < places < Fraction(caps[slot] * count, 10) + 1
        assert share >= 0
        assert share == 0 or shares[slot] > 0


@given(st.sampled_from(["context", "entry", "name", "users", "row", "multiplier"]), ANY_JSON)
def test_whatever_a_context_holds_the_pointer_serves(place, junk):
    def part(name, sound):
        return junk if name == place else sound

    table = part("users", {"home": part("row", [1, 2, 3, part("multiplier", 4)])})
    entry = part("entry", {"name": part("name", "surface"), "users": table, "fallback": {}})
    version = version_with(context=part("context", [entry]))
    quota = version.quota(USER, b"0|0,6,3,1|400,6100,3000,500", None, None, Context(HOME))
    assert quota.source == "model"
    assert sum(counts(quota)) == 10
