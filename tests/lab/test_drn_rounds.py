import subprocess
import sys
from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from feedquota_client import QuotaReader
from pipeline.artefacts.manifests import Transitions
from pipeline.lab.drn.daily_update import _next_experiment
from pipeline.lab.drn.transitions import _build_decisions_at, _longest_stretch
from pipeline.round.plan import resolve_plan
from pipeline.split import NO_EXPERIMENT, Experiment
from pipeline.workdir.timeline import Timeline
from tests.support.site import march
from tests.support.training import train_briefly
from tests.support.versions import make_pointer


def test_drn_explores_learns_from_everybody_served_and_obeys_rules_checks_and_holds(site, server, monkeypatch):
    train_briefly(monkeypatch)
    site.configure(quota={"floors": {"article": 1}, "caps": {"video": 7}}).simulate(days=3, users=600).add_model()

    def run(day):
        return site.quotas(site.cli("run", "--day", march(day), "--allow-drift", "--json").json["version"])

    def update(day, *options):
        return site.cli("lab", "drn", "update", "--day", march(day), "--rehearsal", "--json", *options)

    plain = run(1)
    assert "Nobody is served by DRN" in update(1).err
    site.configure(quota={"policy": "drn"})
    assert "No round with the clicks of 2026-03-02" in update(2).err
    first = update(1).json
    assert first["transitions"] == 0
    assert first["arms"] == {"control": 80, "explorer": 20}
    served = site.quotas(first["version"])
    moved = {user for user, quota in served.items() if quota["shares"] != plain[user]["shares"]}
    assert len(moved) > 10
    for user in moved:
        change = np.subtract(served[user]["shares"], plain[user]["shares"])
        assert sorted(change) == pytest.approx([-1000, 0, 0, 1000], abs=1)
        assert served[user]["arm"] == 1
    assert all(sum(one["counts"]) == 10 and one["counts"][0] >= 1 and one["counts"][1] <= 7 for one in served.values())
    user = min(moved)
    change = np.subtract(served[user]["shares"], plain[user]["shares"])
    move = " to ".join(site.settings.slots[slot] for slot in (change.argmin(), change.argmax()))
    assert site.cli("get", user, "--explain", "--json").json["drn"] == {
        "network": first["network"],
        "move": move,
        "random": True,
    }

    run(2)
    site.configure(checks={"max_share_change": 0})
    assert update(2).code == 3
    assert site.workdir.lab("drn").current_id() == first["network"]
    assert site.workdir.ledger.experiment().name == "drn-2026-03-01"
    second = update(2, "--allow-drift").json
    assert second["transitions"] == len(served)
    assert second["perturbation_won"] is not None
    assert second["network"] != first["network"]
    assert update(2).json == second
    assert "cannot go back" in update(1).err

    transitions = site.rows(next(site.artefacts.manifests(Transitions)))
    clicks = Counter(pq.read_table(site.clicks / "dt=2026-03-02")["user_id"].to_pylist())
    assert {user: row["clicks"] for user, row in transitions.items()} == {user: clicks[user] for user in served}
    assert served.keys() - clicks.keys()
    assert {user for user, row in transitions.items() if row["action"]} == moved
    assert all(any(row["next_state"]) and row["next_state"] != row["state"] for row in transitions.values())

    assert site.cli("rollback").code == 0
    assert update(2).code == 3
    site.cli("resume")
    site.configure(quota={"targets": {"post": {"min": 0.35}}})
    activity = {user: len(row["time"]) for user, row in site.rows(site.snapshot(march(3))).items()}
    run(3)
    reader = QuotaReader.from_url(server.url, deadline=5)
    posts = [quota.counts["post"] / 1000 for quota in reader.get_many(activity, count=1000)]  # about the mean page
    assert np.average(posts, weights=list(activity.values())) >= 0.35

    site.configure(quota={"policy": None, "targets": None})
    site.cli("experiment", "stop")
    assert site.rows(site.build(march(1), rebuild=True)) == plain


def test_an_arm_learns_although_another_arms_rules_contradict_its_own(finished):
    arms = {
        "learner": {"quota": {"policy": "drn", "floors": {"video": 4}}},
        "capped": {"quota": {"caps": {"video": 2}}},
    }
    site = finished().configure(arms=arms)
    split = Experiment(name="both", arms={"control": {}} | arms, taken={"learner": [], "capped": []})
    site.workdir.ledger.set_experiment(split.ramped({"learner": 10, "capped": 10}))
    learner = site.feed.with_settings(resolve_plan(site.feed).arms[1].settings)
    assert _build_decisions_at(learner, site.cutoff(march(2))).users == site.status("users")[0]


def test_under_rolling_rounds_a_day_is_learnt_from_the_stretch_in_which_one_network_served(bare_site):
    cutoff = bare_site.cutoff(march(2))
    midnight = cutoff.start_of(march(2))

    def swap(hour, network):
        note = {"network": network, "explore": False, "decisions": "decisions/any"}
        return make_pointer(midnight + timedelta(hours=hour), [{"points": [[0, 10_000]], "drn": note}])

    swaps = [swap(-1, "old"), swap(1, "old"), swap(2, "new"), swap(9, "new"), swap(22, "old")]
    stretch = _longest_stretch(Timeline(swaps, cutoff.zone), cutoff)
    assert stretch.pointers == swaps[2:4]
    assert stretch.start - midnight == timedelta(hours=2)
    assert stretch.length == timedelta(hours=20)
    assert _longest_stretch(Timeline(swaps[:1], cutoff.zone), cutoff).pointers == []


@pytest.mark.slow
def test_a_plain_round_imports_nothing_of_the_lab_or_the_mixer(bare_site):
    bare_site.configure(model={"kind": "statistical"}).simulate(days=1, users=50).add_model()
    command = [sys.executable, "-X", "importtime", "-c", "from pipeline.cli.main import main; main()"]
    done = subprocess.run(
        [*command, "--config", bare_site.config, "run", "--day", "2026-03-01"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pipeline.round.allocation" in imported
    assert not imported & {"pipeline.lab", "pipeline.mixing"}


def test_the_closed_loop_repeats_with_its_seed_and_plots_each_policy(bare_site, monkeypatch):
    train_briefly(monkeypatch)
    first, again, other = (
        bare_site.cli("lab", "simulate", "--days", 3, "--users", 500, "--seed", seed, "--json").json
        for seed in (1, 1, 2)
    )
    assert first == again
    assert first["policies"]["plain"]["clicks_per_user"] != other["policies"]["plain"]["clicks_per_user"]
    assert first["policies"]["drn"]["clicks_per_user"] != first["policies"]["plain"]["clicks_per_user"]
    assert "data:image/png" in Path(first["report"]).read_text()


def test_the_daily_duel_has_todays_default_rounding(bare_site):
    duel = _next_experiment(NO_EXPERIMENT, bare_site.cutoff(march(1)))
    arms = resolve_plan(bare_site.feed, experiment=duel).arms
    assert [arm.settings.quota.rounding for arm in arms] == ["sampled", "sampled"]
