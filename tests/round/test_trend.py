from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline.models.bundle import Bundle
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


def test_a_trend_that_tips_a_small_page_is_refused_only_if_the_mean_page_tips(site):
    def write_day(day, favourite, other):
        tokens = [favourite] * 3 + [other] * 2
        site.add_clicks(day, "log", [(f"u{user}", 10, token) for user in range(100) for token in tokens])

    site.configure(modalities={"a": "a", "b": "b"}, quota={"page_size": 1}, checks={"max_share_change": 0.1})
    for day, order in enumerate(("ba", "ab", "ba"), 1):
        write_day(day, *order)
    facts = random_bundle(["a", "b"]).facts
    everybody_alike = replace(facts.statistical, prior_strength=1e6)
    facts = replace(facts, kind="counts", statistical=everybody_alike, kept={"counts": 0}, trend=Trend(1, 14, 1))
    add_bundle(site.feed, Bundle(facts, {}))
    served = [site.cli("run", "--day", march(day), "--json").json["served_shares"] for day in (2, 3)]
    assert served[0]["a"] > 0.5 > served[1]["a"]

    assert site.configure(quota={"rounding": "closest"}).cli("apply", "--allow-drift").code == 0
    write_day(4, "a", "b")
    write_day(5, "a", "b")
    refused = site.cli("run", "--day", march(5))
    assert refused.code == 3
    assert "The served share of a moves from 0.000 to 1.000" in refused.err
    assert site.configure(quota={"rounding": None}).cli("run", "--day", march(5)).code == 0
