"""Context, from a log and a users table to the reader, the scorecard and `evaluate`."""

import shutil

import numpy as np
import pandas as pd
import pytest

from feedquota_client import QuotaReader
from tests.support.site import march

SLOTS = ["article", "video", "post"]
ON_SURFACE = {"home": [3, 1, 1], "watch": [1, 6, 1]}
IN_BAND = {"young": [1, 1, 4], "old": [1, 1, 1]}
REGULARS, NEW_EACH_DAY = 150, 60


def trained_and_served(site):
    """Through day 5 of 6. Everybody has the same taste, but for their surface and their band."""
    rng, bands = np.random.default_rng(0), {}
    for day in range(1, 7):
        clicks = []
        for user in [*(f"u{n}" for n in range(REGULARS)), *(f"new{day}_{n}" for n in range(NEW_EACH_DAY))]:
            band = bands.setdefault(user, rng.choice(list(IN_BAND)))
            for hour, surface in enumerate(rng.choice(list(ON_SURFACE), 4, p=[0.7, 0.3])):
                odds = np.multiply(ON_SURFACE[surface], IN_BAND[band])
                slot = rng.choice(SLOTS, p=odds / odds.sum())
                clicks.append((user, hour, slot, rng.integers(5), 90 if slot == "video" else 20, surface))
        site.add_clicks(day, "log", clicks)
    pd.DataFrame(bands.items(), columns=["user_id", "Age Band"]).to_csv(site.folder / "users.csv", index=False)
    site.configure(
        modalities={slot: slot for slot in SLOTS}, model={"kind": "statistical"}, users={"path": "users.csv"}
    )
    site.configure(context={"surface": "surface", "band": "Age Band", "luck": {"sql": "item_id % 4 / 2"}})
    gains = site.cli("train", "--through", march(5), "--json").json["contexts"]
    kept = {(gain["context"], gain["users"]) for gain in gains if gain["kept"]}
    assert kept >= {("surface", "returning"), ("surface", "new"), ("band", "new")}
    assert {(gain["values"], gain["kept"]) for gain in gains if gain["context"] == "luck"} == {(4, False)}
    site.run(5)


@pytest.fixture
def site(finished):
    return finished(trained_and_served)


def get(site, user, *context):
    return site.cli("get", user, *(f"--context={pair}" for pair in context), "--explain", "--json").json


def test_a_page_follows_its_context_for_known_and_new_users(site):
    home, watch = (get(site, "u1", f"surface={surface}") for surface in ON_SURFACE)
    odds = [page["shares"]["video"] / page["shares"]["article"] for page in (home, watch)]
    assert odds[1] / odds[0] == pytest.approx(18, rel=0.25)
    assert [step["step"] for step in watch["multipliers"]] == ["context surface=watch"]
    unknown = get(site, "u1", "surface=Watch", "mood=good")
    assert unknown["shares"] == get(site, "u1")["shares"]
    assert unknown["multipliers"][0]["reason"] == "the known values are: home, watch"

    young, old = (get(site, "stranger", f"band={band}") for band in IN_BAND)
    assert young["source"] == "fallback"
    assert young["shares"]["post"] > 1.8 * old["shares"]["post"]
    assert site.cli("get", "u1", "--context", "surface").code == 2

    shutil.rmtree(site.folder / "var/bundles")
    assert site.configure(quota={"context": False}).cli("apply").code == 0
    assert get(site, "u1", "surface=watch")["shares"] == get(site, "u1")["shares"]


def test_evaluate_and_the_scorecard_give_the_loss_of_what_readers_got(site, server):
    reader = QuotaReader.from_url(server.url, deadline=10)
    clicks = pd.read_parquet(site.clicks / "dt=2026-03-06").merge(pd.read_csv(site.folder / "users.csv"))
    quotas = [
        reader.get(click["user_id"], context={"surface": click["surface"], "band": click["Age Band"]})
        for click in clicks.to_dict("records")
    ]
    loss = -np.log([quota.shares[slot] for quota, slot in zip(quotas, clicks.modality, strict=True)])
    is_new = clicks.user_id.str.startswith("new")

    groups = site.cli("evaluate", "--from", march(6), "--to", march(6), "--json").json["groups"]
    assert (groups["returning"]["users"], groups["new"]["users"]) == (REGULARS, NEW_EACH_DAY)
    for group, rows in {"returning": ~is_new, "new": is_new}.items():
        pages = groups[group]["pages"]
        assert pages["clicks, in context"]["log_loss"]["click"] == pytest.approx(loss[rows].mean(), abs=0.001)
        assert pages["clicks, in context"]["versus_clicks"]["click"]["high"] < 0
        assert pages["minutes"]["versus_clicks"]["second"]["high"] < 0

    card = site.cli("scorecard", "--day", march(6), "--rehearsal", "--json").json["log_loss_by_unit"]
    by_hand = {"click": loss.mean(), "second": np.average(loss, weights=clicks.duration)}
    assert card["served"] == pytest.approx(by_hand, abs=0.001)
    assert card["served, without context"]["click"] > card["served"]["click"] + 0.05

    without = site.configure(context={"surface": "renamed"}).cli(
        "scorecard", "--day", march(6), "--rehearsal", "--json"
    )
    assert "context is left out of these figures" in without.err
    assert without.json["log_loss_by_unit"]["served"] == pytest.approx(card["served, without context"], abs=0.001)


def test_targets_floors_and_caps_hold_with_context_and_without(site, server):
    site.configure(quota={"targets": {"video": {"min": 0.5}}, "floors": {"post": 1}, "caps": {"video": 7}})
    assert site.cli("apply", "--allow-drift").code == 0
    reader = QuotaReader.from_url(server.url, deadline=10)
    clicks = pd.read_parquet(site.clicks).query("event_time < '2026-03-06 00:00Z'")
    for gives_context in (True, False):
        pages = pd.DataFrame(
            reader.get(user, request_id=str(row), context={"surface": surface} if gives_context else None).counts
            for row, (user, surface) in enumerate(zip(clicks.user_id, clicks.surface, strict=True))
        )
        assert pages.video.mean() / 10 == pytest.approx(0.502, abs=0.012)
        assert pages.post.min() >= 1
        assert pages.video.max() <= 7


@pytest.mark.parametrize(
    ("column", "words"), [("user_id", "context.odd has 450 values"), ("surfcae", 'columns of "surfcae"')]
)
def test_a_context_that_cannot_be_used_is_refused_before_anything_is_trained(site, monkeypatch, column, words):
    monkeypatch.delattr("pipeline.training.train.select_model")
    refused = site.configure(context={"odd": column}).cli("train", "--through", march(5))
    assert refused.code == 2
    assert words in refused.err


@pytest.mark.parametrize(
    ("rows", "words"),
    [("nobody,old", "has none of the users who clicked"), ("u1,âgé\nu2,old,extra", "users.options.encoding")],
)
def test_a_users_table_that_no_lookup_could_match_is_refused(site, rows, words):
    (site.folder / "users.csv").write_bytes(f"user_id,Age Band\n{rows}\n".encode("windows-1252"))
    refused = site.cli("train", "--through", march(5))
    assert refused.code == 2
    assert words in refused.err
    assert ("1 lines of" in refused.err) == ("extra" in rows)
