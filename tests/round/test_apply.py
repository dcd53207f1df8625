"""`apply`, and the shares that are really served."""

import shutil

import numpy as np
import pytest

from feedquota_client import QuotaReader
from tests.support.finished import USERS
from tests.support.site import march
from tests.support.versions import make_version, publish, served, user_ids


def on_pages(url):
    """The mean page, which a very long one shows."""
    quotas = QuotaReader.from_url(url, deadline=10).get_many(user_ids(USERS), count=1000)
    return np.mean([list(quota.counts.values()) for quota in quotas if quota.source == "model"], axis=0) / 1000


def test_there_is_nothing_to_apply_a_policy_to_before_the_first_round(bare_site):
    assert bare_site.cli("apply").code == 2


def test_a_floor_goes_live_through_the_checks_without_the_log_or_the_model(finished, server):
    site = finished().configure(checks={"max_share_change": 0.15})
    first = site.cli("status", "--json").json
    shutil.rmtree(site.clicks)
    shutil.rmtree(site.folder / "var/bundles")
    assert site.cli("apply", "--json").json["outcome"] == "unchanged"

    refused = site.configure(quota={"floors": {"article": 6}}).cli("apply")
    assert refused.code == 3
    assert "The served share of article moves" in refused.err
    assert site.status("version") == (first["version"],)

    applied, quotas = site.cli("apply", "--allow-drift", "--json").json, served(server.url, USERS)
    assert min(counts["article"] for counts, _ in quotas.values()) == 6
    assert site.status("shares", "served_shares") == (first["shares"], applied["served_shares"])
    assert list(applied["served_shares"].values()) == pytest.approx(on_pages(server.url), abs=1e-3)
    metrics = (site.folder / "var/metrics/feedquota.prom").read_text()
    for name in ("round", "live"):
        assert (
            f'{name}_served_share{{feed="feedquota",slot="article"}} {applied["served_shares"]["article"]}' in metrics
        )

    assert site.cli("rollback", "--json").json["version"] == first["version"]
    assert site.cli("apply", "--allow-drift").code == 3


@pytest.mark.parametrize("publisher", ["a later task", "a process that read the old config"])
def test_a_round_that_began_before_apply_does_not_undo_it(finished, server, publisher):
    site = finished()
    with_old_config = site.feed
    earlier = site.build(march(3))
    assert site.configure(quota={"caps": {"video": 1}}).cli("apply", "--allow-drift").code == 0
    publish(site.feed if publisher == "a later task" else with_old_config, earlier, allow_drift=True)
    assert site.status("day") == (str(march(3)),)
    assert max(counts["video"] for counts, _ in served(server.url, USERS).values()) == 1

    site.configure(quota={"caps": {"video": 2}}).run(3, "--allow-drift")
    assert max(counts["video"] for counts, _ in served(server.url, USERS).values()) == 2


def test_an_exception_excuses_a_days_clicks_but_not_a_new_policy(finished):
    site = finished().configure(checks={"exceptions": {str(march(2)): "a holiday"}, "max_share_change": 0.15})
    assert site.configure(quota={"floors": {"post": 9}}).cli("apply").code == 3


def test_sampled_rounding_is_reported_at_its_mean_over_requests(bare_site):
    version = make_version(bare_site, 1, (1, 4, 3, 2), users=["u"], rounding="sampled", floors=[2, 0, 0, 0])
    bare_site.cli("stage", "publish", version.ref)
    [shares] = bare_site.status("served_shares")
    assert list(shares.values()) == pytest.approx([0.2, 0.4 - 0.1 / 3, 0.3 - 0.1 / 3, 0.2 - 0.1 / 3], abs=1e-4)
