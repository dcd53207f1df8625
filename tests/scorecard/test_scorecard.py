import json
import os
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from feedquota_client import QuotaReader
from pipeline.artefacts.manifests import Quotas, Sequences
from pipeline.round.tidying import prune
from pipeline.workdir.scorecards import Card
from tests.support.prometheus import ALERTS, ROOT, assert_firing, held_steady, scraping
from tests.support.site import march
from tests.support.versions import make_version, publish, store_manifest

SLOTS = ["article", "video", "mini_video", "post"]


def backdate(site, *swaps):
    """Rewrite the ledger, so that each pointer went live at the instant that is given with it."""
    shutil.rmtree(site.folder / "var/served/swaps")
    for pointer, instant in swaps:
        site.workdir.ledger.record_swap(pointer.changed(live_since=pd.Timestamp(instant, tz="UTC").value // 1000))


def all_clicks(site):
    clicks = pd.read_parquet(site.clicks).drop_duplicates()
    return clicks.assign(slot=clicks.modality.astype(str).str.removeprefix("immersive_"))


def by_hand(clicks, pages_at):
    """Each user's figures. `pages_at` has, by the instant from which they were served, each user's page."""
    rows = []
    clicks = clicks[clicks.slot.isin(SLOTS)]
    since = clicks.event_time.map(lambda time: max(start for start in pages_at if start <= time))
    for (user, start), own in clicks.groupby(["user_id", since]):
        if (page := pages_at[start](user)) is not None:
            true = np.array([(own.slot == slot).mean() for slot in SLOTS])
            figures = {
                "cosine": page @ true / np.sqrt((page @ page) * (true @ true)),
                "log_loss": -true @ np.log(page.clip(1e-4)),
                "zero_slot_share": page.min() == 0,
                **{f"served {slot}": share for slot, share in zip(SLOTS, page, strict=True)},
                **{f"clicked {slot}": share for slot, share in zip(SLOTS, true, strict=True)},
            }
            rows += [figures | {"user": user}] * len(own)
    return pd.DataFrame(rows).groupby("user").mean()


def flattened(card):
    shares = {f"{mix} {slot}": card[f"{mix}_shares"][slot] for mix in ("served", "clicked") for slot in SLOTS}
    return {name: card[name] for name in ("cosine", "log_loss", "zero_slot_share")} | shares


def test_a_day_with_two_swaps_equals_a_calculation_from_what_readers_got(site, server):
    site.configure(quota={"rounding": "closest"})
    site.configure(arms={"control": {"quota": False}, "wide": {"quota": {"rounding": "sampled"}}})
    site.configure(checks={"max_share_change": 1}).simulate(days=3).add_model()
    clicks = all_clicks(site)
    users, pointers, pages, arms = clicks.user_id.unique().tolist(), [], {}, {}

    def serve(since, *command):
        assert site.cli(*command).code == 0
        quotas = QuotaReader.from_url(server.url, deadline=5).get_many(users)
        # Without floors and caps, the mean of sampled rounding is the shares.
        mixes = {one.user_id: one.shares if one.arm == "wide" else one.counts for one in quotas if one.counts}
        own = {user: np.array([mix[slot] for slot in SLOTS]) / sum(mix.values()) for user, mix in mixes.items()}
        pages[pd.Timestamp(since, tz="UTC")] = own.get
        pointers.append((site.workdir.ledger.last_live(), since))
        arms.update({one.user_id: one.arm for one in quotas})

    serve("2026-03-02 01:00", "run", "--day", march(1))
    site.configure(quota={"floors": {"post": 3}})
    serve("2026-03-03 09:00", "refresh", "--cutoff", "2026-03-03T08:30")
    site.configure(quota={"floors": None})
    serve("2026-03-03 19:00", "experiment", "start", "trial", "wide=50")
    backdate(site, *pointers)

    card = site.cli("scorecard", "--day", march(3), "--json").json
    day = clicks[clicks.event_time >= "2026-03-03"]
    expected = by_hand(day, pages)
    assert card["cases"] == len(expected)
    assert len(card["versions"]) == 3
    assert card["missing_versions"] == []
    assert flattened(card) == pytest.approx(expected.mean().to_dict())
    assert card["fallback_share"] > 0
    cohorts = site.workdir.scorecards.find(march(3)).cohorts
    assert sum(one.cases * one.effective_slots for one in cohorts.values()) / len(expected) == pytest.approx(
        card["effective_slots"]
    )
    assert len(cohorts) > 5
    evening = day[day.event_time >= "2026-03-03 19:00"]
    assert flattened(card["arms"]["wide"]) == pytest.approx(by_hand(evening, pages).mean().to_dict())
    in_control = evening[(evening.user_id.map(arms) == "control") & evening.slot.isin(SLOTS)].user_id.nunique()
    assert card["arms"]["control"]["cases"] == in_control
    assert card["arms"]["control"]["cosine"] is None
    page = Path(card["report"]).read_text()
    assert page.count("data:image/png") == 3
    assert "wide" in page

    # A version that is gone is named. Its hours are left out, and a fuller card is not replaced.
    gone = pointers[1][0].version
    site.artefacts.discard(Quotas, gone)
    again = site.cli("scorecard", "--day", march(3), "--json")
    assert again.json == card
    assert gone in again.err
    shutil.rmtree(site.folder / "var/scorecards")
    partial = site.cli("scorecard", "--day", march(3), "--json").json
    is_lost = day.event_time.between("2026-03-03 09:00", "2026-03-03 19:00", inclusive="left")
    assert partial["missing_versions"] == [gone]
    assert partial["left_out"] == {"missing_version": is_lost.sum()}
    assert flattened(partial) == pytest.approx(by_hand(day[~is_lost], pages).mean().to_dict())
    site.artefacts.discard(Quotas, pointers[0][0].version)
    refused = site.cli("scorecard", "--day", march(2))
    assert refused.code == 2
    assert pointers[0][0].version in refused.err


def test_a_shuffled_version_fires_the_alert_and_the_dashboard_shows_it(site, server, tmp_path):
    site.configure(model={"kind": "statistical"}).simulate(days=7, users=500).add_model()
    version = site.cli("run", "--day", march(3), "--json").json["version"]
    honest, rows = site.workdir.ledger.last_live(), site.quotas(version)
    next_day = site.clicks / "dt=2026-03-04/part-0.parquet"
    pd.read_parquet(next_day, filters=[("user_id", "in", list(rows))], partitioning=None).to_parquet(next_day)
    shares = np.random.default_rng(0).permutation([row["shares"] for row in rows.values()])
    scores = pd.DataFrame(shares, columns=SLOTS).assign(user_id=list(rows))
    scores.assign(**{f"immersive_{slot}": 0 for slot in SLOTS[1:]}).to_csv(tmp_path / "shuffled.csv")
    assert site.cli("run", "--day", march(4), "--scores", tmp_path / "shuffled.csv").code == 0
    assert "--rehearsal" in site.cli("scorecard", "--day", march(4)).err
    assert site.cli("scorecard", "--day", march(4), "--allow-empty").code == 0
    assert "rehearsal" in site.cli("scorecard", "--day", march(4), "--rehearsal").out
    assert "feedquota_scorecard_cases" not in site.metrics()
    backdate(site, (honest, "2026-03-04"), (site.workdir.ledger.last_live(), "2026-03-05"))

    # The baseline knows what the version knew, so on the version's users the statistical predictor ties with itself.
    card = site.cli("scorecard", "--day", march(4), "--json").json
    assert card["baselines"]["statistical"]["cosine"] == pytest.approx(card["cosine"], abs=1e-4)
    assert not card["below_baseline"]
    for name in site.artefacts.names(Sequences):
        site.artefacts.discard(Sequences, name)
    assert site.cli("scorecard", "--day", march(4), "--json").json == card

    metrics, worse = site.folder / "var/metrics/feedquota.prom", "FeedquotaWorseThanBaseline"

    def exposition():
        return metrics.read_bytes() + f'feedquota_reader_lookups_total{{source="model"}} {time.time()}\n'.encode()

    dashboard = json.loads((ROOT / "examples/dashboard.json").read_text())
    with scraping(tmp_path, exposition) as ask:
        for day, firing in ((7, []), (5, []), (6, [worse])):
            assert site.cli("scorecard", "--day", march(day), "--json").json["below_baseline"]
            assert_firing(tmp_path, held_steady(metrics), {"5m": firing}, among=worse)

        assert set(re.findall(r"feedquota_scorecard\w+", ALERTS.read_text())) <= set(metrics.read_text().split())

        queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        assert len(queries) > 10
        assert [query for query in queries if not ask(query.replace("$feed", "feedquota"))] == []
        assert ask('feedquota_scorecard_days_below_baseline{feed="feedquota"}')[0]["value"][1] == "3"


def test_a_served_rolling_version_stays_until_its_day_is_scored_and_no_longer_than_a_daily_one(bare_site):
    versions = [make_version(bare_site, day) for day in range(1, 6)]
    for quotas in versions[1:]:
        publish(bare_site.feed, quotas, allow_drift=True)

    def kept_after(hours):
        for quotas in versions:
            for file in (bare_site.folder / "var" / quotas.ref).rglob("*"):
                os.utime(file, (time.time() - 3600 * hours,) * 2)
        prune(bare_site.feed)
        return [number for number, one in enumerate(versions) if bare_site.artefacts.find(Quotas, one.name)]

    for quotas in versions:
        store_manifest(bare_site, quotas.changed(ends_day=False))
    assert kept_after(13) == [1, 2, 3, 4]
    for file in (bare_site.folder / "var" / versions[1].ref).rglob("*"):
        os.utime(file, (time.time() - 15 * 86400,) * 2)
    prune(bare_site.feed)
    assert kept_after(13) == [2, 3, 4]
    empty = {"cases": 0, "arms": {}, "versions": [], "missing_versions": [], "left_out": {}}
    for pointer in bare_site.workdir.ledger.swaps():
        day = pointer.went_live.date()
        bare_site.workdir.scorecards.save(Card(day=day, rehearsal=False, below_baseline=False, **empty))
    assert kept_after(13) == [3, 4]
