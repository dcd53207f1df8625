"""What a simulated mixing service showed, against what it was served."""

import shutil

import numpy as np
import pandas as pd
import pytest

from feedquota_client import QuotaReader
from pipeline.scorecard.shown import judge
from tests.support.finished import USERS
from tests.support.prometheus import assert_firing, held_steady
from tests.support.site import Site, march
from tests.support.versions import user_ids

ALERT = "FeedquotaQuotasAreNotShown"


def flagged(shown_share, seed, users=300):
    """Whether a slot is flagged. Some users see a page and some many, and shares differ from user to user."""
    rng = np.random.default_rng(seed)
    served, places = rng.beta(3, 9, users), 10 * rng.geometric(0.3, users)
    shown = rng.binomial(places, shown_share(served))
    count = np.concatenate([shown, places - shown])
    return judge(np.tile(np.arange(users), 2), count, np.repeat([True, False], users), np.tile(served, 2)).ignored


@pytest.mark.parametrize("users", [5, 40, 1000])
def test_a_service_that_obeys_is_not_flagged(users):
    assert not any(flagged(lambda served: served, seed, users) for seed in range(100))


@pytest.mark.parametrize(
    "shown_share",
    [lambda served: 0 * served, lambda served: served + 0.1, lambda served: served.mean() + 0 * served],
    ids=["never shown", "one place too many", "the right amount, but the same for everybody"],
)
def test_a_service_that_ignores_a_slot_is_flagged(shown_share):
    assert all(flagged(shown_share, seed) for seed in range(20))


def test_the_alert_fires_for_the_arm_whose_quotas_were_ignored(finished, server, tmp_path):
    site, log = finished(), Site(tmp_path / "impressions")
    site.configure(impressions={"path": str(log.clicks)}, arms={"posts": {"quota": {"floors": {"post": 5}}}})
    assert site.cli("experiment", "start", "trial", "posts=70").code == 0
    reader, metrics = QuotaReader.from_url(server.url, deadline=10), site.folder / "var/metrics/feedquota.prom"
    live = site.workdir.ledger.last_live()
    site.workdir.ledger.record_swap(live.changed(live_since=pd.Timestamp("2026-03-03").value // 1000))

    def shown(change):
        quotas = [quota for page in range(5) for quota in reader.get_many(user_ids(USERS), request_id=str(page))]
        rows = [
            (one.user_id, 9, change(one, slot))
            for one in quotas
            for slot in one.counts
            for _ in range(one.counts[slot])
        ]
        log.add_clicks(3, "log", rows)
        return site.cli("scorecard", "--day", march(3), "--json").json["shown"]["arms"]

    log.add_clicks(2, "log", [("u0", 9, "post")])
    assert "Nothing was shown under a quota" in site.cli("scorecard", "--day", march(3)).out
    obeyed = shown(lambda quota, slot: slot)
    assert obeyed["posts"]["post"]["shown"] == pytest.approx(obeyed["posts"]["post"]["served"], abs=0.01)
    assert_firing(tmp_path, held_steady(metrics), {"5m": []}, among=ALERT)

    ignored = shown(lambda quota, slot: "video" if (quota.arm, slot) == ("posts", "post") else slot)
    assert [slot for slot, one in ignored["posts"].items() if one["ignored"]] == ["video", "post"]
    assert ignored["control"] == obeyed["control"]
    assert_firing(tmp_path, held_steady(metrics), {"5m": [ALERT]}, among=ALERT)

    shutil.rmtree(site.folder / "var/scorecards")
    warnings = site.cli("experiment", "report", "--to", march(3), "--json").json["warnings"]
    assert [one for one in warnings if "did not reach" in one] == [
        "The quotas of posts did not reach its pages on 2026-03-03: what was shown of video, post did not follow them."
    ]
