from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.models.trend import Trend
from pipeline.scoring.bundles import add_bundle
from tests.support.site import march, random_bundle


def test_a_trend_moves_everybody_and_yet_a_refresh_scores_only_those_who_clicked(site):
    site.configure(checks={"max_share_change": 0.1, "min_token_volume": 0}).simulate(days=4)
    file = site.clicks / "dt=2026-03-03/part-0.parquet"
    pd.read_parquet(file).pipe(
        lambda day: day.assign(modality=np.where(day.index % 2, "post", day.modality))
    ).to_parquet(file)
    plain = random_bundle(site.settings.tokens)
    add_bundle(site.feed, replace(plain, facts=replace(plain.facts, kept={"encoder": 1}, trend=Trend(1, 14, 1))))
    daily = site.cli("run", "--day", march(3), "--json").json
    assert site.cli("backfill", "--from", march(3), "--to", march(3), "--dry-run", "--json").json[0]["action"] == "skip"

    user = next(iter(site.quotas(daily["version"])))
    why = site.cli("get", user, "--explain", "--json").json
    moved = {token: share * why["trend"][token] for token, share in why["probabilities"].items()}
    expected = (moved["post"] + moved["immersive_post"]) / (sum(moved.values()) - moved["commercial"])
    assert why["trend"]["post"] > 1.1
    assert why["shares"]["post"] == pytest.approx(expected, abs=1e-4)

    refreshed = site.cli("refresh", "--cutoff", "2026-03-04T08:00", "--json").json
    morning = pd.read_parquet(site.clicks / "dt=2026-03-04").query("event_time < '2026-03-04 08:00Z'")
    assert refreshed["users_scored"] == morning.user_id.nunique()
    assert site.cli("get", user, "--explain", "--json").json["trend"] == why["trend"]
    twin = site.twin("twin")
    assert twin.cli("refresh", "--cutoff", "2026-03-04T08:00", "--json").json["version"] == refreshed["version"]
    assert twin.quotas(refreshed["version"]) == site.quotas(refreshed["version"])

    site.configure(model={"kind": "statistical"})
    assert site.cli("refresh", "--cutoff", "2026-03-04T08:00", "--allow-drift").code == 0
    assert "trend" not in site.cli("get", user, "--explain", "--json").json
