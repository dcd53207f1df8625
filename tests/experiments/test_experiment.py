from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from feedquota_client import QuotaReader
from feedquota_client.keys import point_of
from pipeline.artefacts.manifests import Scores
from pipeline.round.outdated import OutdatedPlan
from pipeline.round.publish import publish
from pipeline.scoring import sample
from tests.support.shared_spark import without_shortcuts
from tests.support.site import march


def test_an_experiment_from_start_to_report(site, server):
    site.simulate(days=4, users=400).add_model()
    other = site.add_model(seed=1)
    arms = {"control": {"quota": False}, "new": {"bundle": other}}
    site.configure(arms=arms | {"floored": {"bundle": other, "quota": {"floors": {"post": 5}}}})
    plain = site.cli("run", "--day", march(2), "--json").json["version"]
    users = [*site.quotas(plain), *(f"unknown{number}" for number in range(200))]

    def served():
        return {quota.user_id: quota for quota in QuotaReader.from_url(server.url, deadline=5).get_many(users)}

    def change(*command):
        return site.cli("experiment", *command, "--allow-drift", "--json").json

    assert change("start", "launch", "new=5", "floored=20")["arms"] == {"control": 75, "new": 5, "floored": 20}
    for user, quota in served().items():
        point = point_of("launch", user)
        assert quota.arm == ("new" if point < 500 else "floored" if point < 2500 else "control")
        assert (quota.source == "control") == (quota.arm == "control") == (quota.counts == {})
        assert quota.arm != "floored" or quota.counts["post"] >= 5
    assert len(site.artefacts.names(Scores)) == 2
    floored = next(user for user, quota in served().items() if quota.arm == "floored")
    assert site.cli("get", floored, "--explain", "--json").json["rules"]["post"]["floor"] == 5
    control = next(user for user, quota in served().items() if quota.arm == "control")
    assert "─" not in site.cli("get", control, "--explain").out
    assert site.status("bundle", "arm_bundles") == (other, {"control": None, "new": other, "floored": other})

    before, under_way = served(), site.build(march(3))
    scores = site.artefacts.names(Scores)
    assert site.cli("experiment", "ramp", "new=90").code == 2
    site.configure(checks={"max_share_change": 0})
    assert site.cli("experiment", "ramp", "new=50").code == 3
    assert site.workdir.ledger.experiment().points_of("new") == [(0, 500)]
    # The round that was under way with the old split must not undo the ramp.
    site.workdir.ledger.set_experiment(site.workdir.ledger.experiment().ramped({"new": 50}))
    with pytest.raises(OutdatedPlan):
        publish(site.feed, under_way, allow_drift=True)
    published = site.cli("stage", "publish", under_way.ref, "--allow-drift")
    assert published.code == 0
    assert published.out == f"{site.workdir.ledger.live_version()}\n"
    after = served()
    assert all(after[user].arm == quota.arm for user, quota in before.items() if quota.arm != "control")
    assert np.mean([quota.arm == "new" for quota in after.values()]) == pytest.approx(0.5, abs=0.07)
    assert site.artefacts.names(Scores) == scores

    assert "--rehearsal" in site.cli("experiment", "report", "--to", march(4)).err
    report = site.cli("experiment", "report", "--to", march(4), "--rehearsal", "--json").json
    assert [period["days"] for period in report["periods"]] == [["2026-03-03"], ["2026-03-04"]]
    assert report["periods"][1]["users"]["new"] == sum(after[user].arm == "new" for user in site.quotas(plain))
    assert report["sample_ratio"]["ok"]
    assert report["arms"]["new"]["clicks"]["low"] < 0 < report["arms"]["new"]["clicks"]["high"]
    page = Path(report["report"]).read_text()
    assert page.count("data:image/png") == 2
    assert all(text in page for text in ("launch on feedquota (rehearsal)", "floors.post = 5", "5% then 50%", other))
    assert list(report["by_day"]["new"]) == ["2026-03-03", "2026-03-04"]
    by_slot = sum(found["control"] for found in report["by_slot"]["new"].values())
    assert by_slot == pytest.approx(0.97 * report["arms"]["new"]["clicks"]["control"], rel=0.02)  # but for commercials

    for file in site.clicks.rglob("*.parquet"):
        clicks = pq.ParquetFile(file).read()
        pq.write_table(clicks.filter([point_of("launch", str(user)) < 8000 for user in clicks["user_id"]]), file)
    assert "split is broken" in site.cli("experiment", "report", "--to", march(4), "--rehearsal").out

    stopped = site.cli("experiment", "stop", "--json").json["version"]
    assert {quota.arm for quota in served().values()} == {"default"}
    assert site.artefacts.lineage_of_version(stopped).scores.bundle == site.workdir.bundles.current_id()
    assert "has run before" in site.cli("experiment", "start", "launch", "new=5").err


@pytest.fixture
def compiled_queries(spark):
    with without_shortcuts(spark):
        yield


@pytest.mark.usefixtures("compiled_queries")
def test_a_target_solved_on_a_sample_holds_for_everybody_as_previewed(site, server, monkeypatch):
    site.simulate(days=1, users=40_000).add_model()
    monkeypatch.setattr(sample, "_SIZE", 10_000)
    site.configure(model={"kind": "statistical"})
    report = site.cli("run", "--day", march(1), "--json").json
    activity = {user: len(row["time"]) for user, row in site.rows(site.snapshot(march(1))).items()}
    assert len(activity) > 10_000

    def served():
        quotas = QuotaReader.from_url(server.url, deadline=30).get_many(activity)
        return np.array([quota.shares["article"] for quota in quotas])  # with no floor or cap, the mean page

    before, files = served(), set(site.folder.rglob("*"))
    preview = site.cli("preview", "--set", "targets.article.min=0.3", "--json").json
    assert set(site.folder.rglob("*")) == files
    site.configure(quota={"targets": {"article": {"min": 0.3}}})
    assert site.cli("run", "--day", march(1), "--allow-drift", "--json").json["version"] != report["version"]
    shares = [np.average(pages, weights=list(activity.values())) for pages in (before, served())]
    assert 0.3 <= shares[1] < 0.305
    assert [preview[key]["article"] for key in ("shares_before", "shares_after")] == pytest.approx(shares, abs=0.003)
    assert preview["users_affected"] == pytest.approx((served() - before > 0.005).sum(), rel=0.05)
    assert preview["cosine_given_up"] > 0
