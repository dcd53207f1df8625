"""The worked cases that all clients share, and values and pointers that nobody thought of."""

import json
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedquota_client import keys
from feedquota_client.context import Context, Multipliers, multiply
from feedquota_client.rounding import Rules, fit_supply, project, quantise, round_counts, sample_counts
from feedquota_client.version import Version

VECTORS = json.loads((Path(__file__).parents[2] / "clients/vectors.json").read_text())
NAMES = keys.Keys("feedquota")
LIVE = Version.parse(json.dumps(VECTORS["pointer"]).encode(), NAMES)


def test_buckets_points_and_draws():
    for case in VECTORS["hashes"]:
        user = case["user_id"]
        assert zlib.crc32(user.encode()) == case["crc32"]
        assert keys.bucket_of(user.encode(), case["buckets"]) == case["bucket"]
        assert keys.point_of(case["experiment"], user) == case["point"]
        assert keys.point_of(user, case["request_id"]) == case["draw"]
        assert keys.daily_draw(user, case["salt"]) == case["daily_draw"]


def test_both_roundings():
    for case in VECTORS["rounding"]:
        count, rules = case["count"], Rules(case["page_size"], case["floors"], case["caps"])
        assert round_counts(case["shares"], count, *rules.bounds(count)) == case["closest"]
        assert project(case["shares"], count, *rules.mean_bounds(count)) == case["amounts"]
        assert [sample_counts(case["amounts"], draw) for draw in case["draws"]] == case["sampled"]


def test_short_supply_and_default_shares():
    for case in VECTORS["supply"]:
        assert fit_supply(case["counts"], case["shares"], case["limits"]) == case["served"]
    for case in VECTORS["defaults"]:
        assert quantise(case["weights"]) == case["shares"]


def test_shares_in_context():
    for case in VECTORS["contexts"]:
        shares = case["shares"]
        if case["usable"]:
            factors = Context(case["given"]).factors(Multipliers.parse(case["context"], len(shares)).users)
            assert (multiply(shares, factors) if factors else shares) == case["multiplied"], case["about"]
        else:
            with pytest.raises(ValueError):
                Multipliers.parse(case["context"], len(shares))


def test_from_value_to_quota():
    for case in VECTORS["lookups"]:
        found = "unknown_user" if case["value"] is None else case["value"].encode()
        context = Context(case.get("context", {}))
        quota = LIVE.quota(case["user_id"], found, case["count"], case["request_id"], context).within(case["available"])
        shown = {name: getattr(quota, name) for name in ("source", "reason", "arm", "unfilled")}
        assert case | shown | {"counts": list(quota.counts.values())} == case


def test_which_pointers_are_usable():
    for case in VECTORS["pointers"]:
        if case["usable"]:
            assert Version.parse(case["text"].encode(), NAMES).id == "v"
        else:
            with pytest.raises(ValueError):
                Version.parse(case["text"].encode(), NAMES)


@given(st.binary(max_size=8), st.integers(0, 30), st.integers(0, 3))
def test_whatever_is_spliced_into_a_value_the_page_is_full(junk, start, length):
    value = b"0|0,6,3,1|400,6100,3000,500"
    quota = LIVE.quota("u42", value[:start] + junk + value[start + length :], 13, "request")
    assert sum(quota.counts.values()) == 13


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 12) | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=1), inner, max_size=1),
)


@given(st.sampled_from([*VECTORS["pointer"], *VECTORS["pointer"]["arms"][-1]]), ANY_JSON)
def test_whatever_a_pointer_holds_it_is_refused_or_it_fills_every_page(key, value):
    pointer, version = VECTORS["pointer"], LIVE
    changed = pointer | {"arms": [arm | {key: value} for arm in pointer["arms"]]} | {key: value}
    with suppress(ValueError):
        version = Version.parse(json.dumps(changed).encode(), NAMES)
    for user in ("u42", "007", "7", "🎬 fan", *map(str, range(8))):
        quota = version.quota(user, "unknown_user", 13, None)
        assert sum(quota.counts.values()) == (0 if quota.source == "control" else 13)
