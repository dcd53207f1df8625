"""`apply`, and the shares that are really served."""

import shutil

import numpy as np
import pytest

from tests.support.site import march
from tests.support.versions import make_version, served

USERS = 60


def on_pages(quotas):
    return np.mean([list(counts.values()) for counts, _ in quotas.values()], axis=0) / 10


def test_a_floor_goes_live_through_the_checks_without_the_log_or_the_model(site, server):
    site.simulate(days=1, users=USERS).add_model()
    assert site.cli("apply").code == 2
    first = site.cli("run", "--day", march(1), "--json").json
    shutil.rmtree(site.clicks)
    shutil.rmtree(site.folder / "var/bundles")
    assert site.cli("apply", "--json").json["outcome"] == "unchanged"

    refused = site.configure(quota={"floors": {"article": 6}}).cli("apply")
    assert (refused.code, "The served share of article moves" in refused.err) == (3, True)
    assert site.status("version") == (first["version"],)

    applied, quotas = site.cli("apply", "--allow-drift", "--json").json, served(server.url, USERS)
    assert min(counts["article"] for counts, _ in quotas.values()) == 6
    assert site.status("shares", "served_shares") == (first["shares"], applied["served_shares"])
    assert list(applied["served_shares"].values()) == pytest.approx(on_pages(quotas), abs=1e-4)
    metrics = (site.folder / "var/metrics/feedquota.prom").read_text()
    for name in ("round", "live"):
        assert (
            f'{name}_served_share{{feed="feedquota",slot="article"}} {applied["served_shares"]["article"]}' in metrics
        )

    assert site.cli("rollback", "--json").json["version"] == first["version"]
    assert site.cli("apply", "--allow-drift").code == 3


def test_sampled_rounding_is_reported_at_its_mean_over_requests(bare_site):
    version = make_version(bare_site, 1, (1, 4, 3, 2), users=["u"], rounding="sampled", floors=[2, 0, 0, 0])
    bare_site.cli("stage", "publish", version.ref)
    [shares] = bare_site.status("served_shares")
    assert list(shares.values()) == pytest.approx([0.2, 0.4 - 0.1 / 3, 0.3 - 0.1 / 3, 0.2 - 0.1 / 3], abs=1e-4)
