from dataclasses import replace

import pandas as pd

from pipeline.models.trend import Trend
from pipeline.scoring.bundles import add_bundle
from tests.support.site import march, random_bundle


def test_repeated_rows_are_reported_and_change_nobodys_quota(site):
    plain = random_bundle(site.simulate(days=4).settings.tokens)
    add_bundle(site.feed, replace(plain, facts=replace(plain.facts, kept={"encoder": 1}, trend=Trend(1, 14, 1))))
    first = site.cli("run", "--day", march(4), "--json").json
    posts = pd.read_parquet(site.clicks / "dt=2026-03-04/part-0.parquet").query("modality == 'post'")
    pd.concat([posts] * 20).to_parquet(site.clicks / "dt=2026-03-04/again.parquet", index=False)

    again = site.cli("run", "--day", march(4), "--json").json
    assert site.quotas(again["version"]) == site.quotas(first["version"])
    assert first["repeats"] == 0
    assert again["repeats"] == 20 * len(posts)
    assert site.metrics()["feedquota_round_repeated_rows"] == 20 * len(posts)
