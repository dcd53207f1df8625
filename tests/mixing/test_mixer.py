import json
import os
import subprocess
import sys
from collections import Counter
from itertools import pairwise, permutations
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feedquota_client import Quota
from pipeline.mixing import Candidate, PageValue, mix
from tests.support.versions import make_version, publish

ROOT = Path(__file__).parents[2]


def candidates(most):
    drawn = st.lists(st.tuples(st.sampled_from("abcx"), st.integers(-4, 8)), max_size=most)
    return drawn.map(lambda rows: [Candidate(str(n), slot, score / 8) for n, (slot, score) in enumerate(rows)])


def quotas(most):
    return st.fixed_dictionaries(dict.fromkeys("abc", st.integers(0, most)))


def test_page_value_matches_a_worked_value():
    page = [Candidate("1", "a", 1.0), Candidate("2", "a", 0.5), Candidate("3", "b", 0.5)]
    assert PageValue()(page) == pytest.approx(1 + 0.5 * 0.63093 + 0.25 - 0.1, abs=1e-5)


@given(candidates(40), quotas(6), st.integers(1, 8))
def test_every_page_obeys_its_quota_as_far_as_the_supply_goes(offered, quota, beam):
    page = mix(offered * 2, quota, beam=beam)
    supply, counts = Counter(item.slot for item in offered), Counter(item.slot for item in page.items)
    assert len(set(page.items)) == len(page.items) == min(sum(quota.values()), len(offered) - supply["x"])
    assert len(page.items) + page.unfilled == sum(quota.values())
    assert all(counts[slot] >= min(count, supply[slot]) for slot, count in quota.items())
    assert counts["x"] == 0
    assert mix(reversed(offered), quota, beam=beam) == page


def neighbours_differ(items):
    return sum(abs(above.score - below.score) for above, below in pairwise(items))


@given(candidates(6), quotas(2), st.sampled_from([PageValue(), PageValue(run_penalty=2), neighbours_differ]))
def test_a_wide_beam_equals_brute_force(offered, quota, value):
    page = mix(offered, quota, beam=1000, value=value)
    counts = Counter(item.slot for item in page.items)
    allowed = (one for one in permutations(offered, len(page.items)) if Counter(item.slot for item in one) == counts)
    assert page.value == pytest.approx(max(map(value, allowed)))


def test_short_supply_keeps_the_readers_caps_and_a_control_or_nan_is_refused():
    offered = [Candidate(str(number), "b", 1) for number in range(9)]
    page = mix(offered, Quota.of({"a": 3, "b": 2}, {"a": 0.6, "b": 0.4}, caps=[5, 4]))
    assert len(page.items) == 4
    assert page.unfilled == 1
    with pytest.raises(ValueError, match="no quota"):
        mix(offered, {})
    with pytest.raises(ValueError, match="finite"):
        mix([Candidate("1", "a", float("nan"))], {"a": 1})


def test_the_example_service_serves_the_quota_in_redis(bare_site, server):
    context = [{"name": "surface", "users": {"home": [60_000, 5_000, 10_000, 3_334]}, "fallback": {}}]
    publish(bare_site.feed, make_version(bare_site, 1, counts=(1, 6, 0, 3), context=context))
    command = [sys.executable, ROOT / "examples/mixing_service.py", "--port", "0"]
    environment = os.environ | {"FEEDQUOTA_REDIS__URL": server.url}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as service:
        try:
            url, fetch = service.stdout.readline().strip(), build_opener(ProxyHandler({})).open
            page = json.load(fetch(f"{url}?user=u0000001", timeout=10))
            at_home = json.load(fetch(f"{url}?user=u0000001&context.surface=home&context.hour=7", timeout=10))
            with pytest.raises(HTTPError, match="400"):
                fetch(f"{url}?user=u0000001&count=-1", timeout=10)
        finally:
            service.terminate()
    assert page["source"] == "model"
    assert Counter(item["slot"] for item in page["items"]) == {"article": 1, "video": 6, "post": 3}
    assert Counter(item["slot"] for item in at_home["items"]) == {"article": 6, "video": 3, "post": 1}
