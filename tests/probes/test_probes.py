"""Probes, from the round to the report. Simulated users answer to the pages that the reader gives them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from feedquota_client import QuotaReader
from pipeline.artefacts.manifests import Quotas
from tests.support.site import march

USERS = [f"u{number}" for number in range(1500)]
SECONDS = {"video": 60, "post": 10}
DAYS = "--from", march(2), "--to", march(3), "--rehearsal"


def pages(site):
    with site.feed.redis_url() as url:
        return {quota.user_id: quota.counts for quota in QuotaReader.from_url(url, deadline=10).get_many(USERS)}


def probed_for_a_day(site):
    """Everybody's own page has 5 places of each. Every video is clicked, and one post in five."""
    site.configure(modalities={"video": "video", "post": "post"}, model={"kind": "statistical"})
    site.configure(quota={"probe": 0.5, "rounding": "closest"}, checks={"max_share_change": 1}).add_model()
    site.add_clicks(1, "log", [(user, 9, slot, None, SECONDS[slot]) for user in USERS for slot in SECONDS])
    site.run(1)
    rng, chances = np.random.default_rng(0), {"video": 1, "post": 0.2}
    shown = [(user, slot) for user, counts in pages(site).items() for slot in counts for _ in range(counts[slot])]
    site.add_clicks(
        2, "log", [(user, 9, slot, None, SECONDS[slot]) for user, slot in shown if rng.random() < chances[slot]]
    )


@pytest.fixture
def site(finished):
    return finished(probed_for_a_day)


def test_the_price_of_a_place_is_found_and_outlives_its_version(site):
    assert "pass --rehearsal" in site.cli("probes", *DAYS[:-1]).err
    figures = site.cli("probes", *DAYS, "--json").json
    for move, sign in zip(figures["moves"], (-1, 1), strict=True):
        assert move["to"] == {1: "video", -1: "post"}[sign]
        assert move["clicks"]["low"] < sign * 0.8 / 6 < move["clicks"]["high"] < move["clicks"]["low"] + 0.05
        assert move["seconds"]["lift"] == pytest.approx(sign * 58 / 310, abs=0.01)
    assert figures["weights"]["video"] > 1 > figures["weights"]["post"]
    assert figures["notes"] == ["Left out, since no probes were live: 2026-03-03."]
    assert "data:image" in Path(figures["report"]).read_text()

    shutil.rmtree(site.folder / "var/probes")
    assert site.cli("scorecard", "--day", march(2), "--rehearsal").code == 0
    shutil.rmtree(site.folder / "var/quotas")
    assert site.cli("probes", *DAYS, "--json").json["moves"] == figures["moves"]
    assert 'Try quota.weights = { "video" = ' in site.cli("probes", *DAYS).out
    adopted = site.configure(quota={"weights": figures["weights"]}).cli("probes", *DAYS, "--json").json
    assert (adopted["weights"], adopted["moves"]) == ({}, figures["moves"])


def test_probes_are_explained_kept_by_a_refresh_and_erased(site, no_grace):
    before = pages(site)
    assert pd.Series([page["video"] for page in before.values()]).value_counts(
        normalize=True
    ).to_dict() == pytest.approx({4: 0.25, 5: 0.5, 6: 0.25}, abs=0.04)
    plain, probed = (next(user for user in USERS if before[user]["video"] == count) for count in (5, 6))
    assert site.cli("get", probed, "--explain", "--json").json["probe"] == {"from": "post", "to": "video"}
    assert "probe" not in site.cli("get", plain, "--explain", "--json").json

    site.add_clicks(2, "early", [(probed, 1, slot, None, 9) for slot in SECONDS])
    refresh = "refresh", "--cutoff", "2026-03-02T02:00", "--json"
    version, twin = site.cli(*refresh).json["version"], site.twin("twin")
    assert site.artefacts.load(Quotas, version).stored_rows == 1
    assert pages(site) == before
    assert twin.quotas(twin.cli(*refresh).json["version"]) == site.quotas(version)

    assert site.cli("erase", probed).code == 0
    assert probed not in site.quotas(version)
    found = site.cli("probes", *DAYS, "--json").json["moves"][1]["probes"]
    assert found == sum(page["video"] == 6 for page in before.values()) - 1


def test_probes_obey_each_arms_own_rules(site):
    site.configure(
        arms={"control": {"quota": False}, "capped": {"quota": {"caps": {"video": 5}}}, "off": {"quota": {"probe": 0}}}
    )
    version = site.cli("experiment", "start", "both", "capped=60", "off=20", "--json").json["version"]
    rows = pd.DataFrame(site.quotas(version).values())
    assert [set(map(tuple, own)) for _, own in rows.groupby("arm").counts] == [{()}, {(5, 5), (4, 6)}, {(5, 5)}]
    to_post, to_video = site.cli("probes", *DAYS, "--json").json["moves"]
    assert to_post["probes"] == (rows.probe == 0).sum()
    assert to_video["clicks"]["reason"] == "too few probes: 0 of 200"
