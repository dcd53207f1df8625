"""What rounds and refreshes store under the default rounding."""

import logging
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from feedquota_client import QuotaReader
from feedquota_client.keys import Keys
from feedquota_client.version import Version
from tests.support.site import march
from tests.support.versions import served, user_ids


def test_a_small_taste_gets_a_place_on_some_days_and_the_stored_counts_are_the_readers_draw(site, server):
    users, scores = user_ids(1000), site.folder / "scores.csv"
    pd.DataFrame({"user_id": users, "a": 0.04, "b": 0.66, "c": 0.3}).to_csv(scores)
    site.configure(modalities={"a": "a", "b": "b", "c": "c"}, quota={"caps": {"b": 6}})
    places = []
    for day in (1, 2):
        report = site.cli("run", "--day", march(day), "--scores", scores, "--json").json
        with closing(QuotaReader.from_url(server.url, deadline=10)) as reader:
            stored = [quota.counts for quota in reader.get_many(users)]
        places.append([counts["a"] for counts in stored])
    assert np.mean(places, axis=1) == pytest.approx([0.7, 0.7], abs=0.05)  # with half of what the cap takes from b
    assert np.sum(places, axis=0).min() == 1
    assert report["served_shares"] == {"a": 0.07, "b": 0.6, "c": 0.33}
    # Everybody has the fallback's shares, so a reader that has to draw for itself must find the same page.
    pointer = Version.parse(server.client.get("feedquota:{control}:pointer").encode(), Keys("feedquota"))
    assert [pointer.quota(user, "redis_unavailable", None, None).counts for user in users] == stored


def test_a_refresh_keeps_the_days_draw_and_patches_only_the_users_who_clicked(site, server, caplog):
    site.configure(model={"kind": "statistical"}).simulate(days=2, users=300).add_model()
    today = site.clicks / f"dt={march(2)}/part-0.parquet"
    clicks = pd.read_parquet(today, partitioning=None)
    clicked = set(clicks.user_id[clicks.event_time < "2026-03-02 08:00"])
    assert site.cli("run", "--day", march(1)).code == 0
    before = served(server.url, 300)

    caplog.set_level(logging.INFO)
    refresh = site.cli("refresh", "--cutoff", "2026-03-02T08:00")
    after = served(server.url, 300)
    assert f"Patched a duplicate of the live copy: {len(clicked)} users" in refresh.err + caplog.text
    assert set() < {user for user in after if after[user] != before.get(user)} <= clicked
