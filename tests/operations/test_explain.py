"""What `get --explain` says of a page that was drawn."""

import pytest

from tests.support.versions import make_version, publish, user_ids


def explained(site, *options, **arm):
    publish(site.feed, make_version(site, 1, users=10, rounding="sampled", salt=6181, **arm))
    return [site.cli("get", user, "--count", 9, *options, "--explain", "--json").json for user in user_ids(5)]


@pytest.mark.parametrize("options", [(), ("--request-id", "r1")], ids=["the day's draw", "a request's"])
def test_where_no_rule_binds_the_count_without_rules_is_the_count(bare_site, options):
    for quota in explained(bare_site, *options):
        assert {slot: rule["without_rules"] for slot, rule in quota["rules"].items()} == quota["counts"]


def test_the_mean_count_is_the_share_of_the_page(bare_site):
    [quota, *_] = explained(bare_site)
    assert [rule["mean_count"] for rule in quota["rules"].values()] == [0.9, 3.6, 2.7, 1.8]
