import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from pipeline import shipped
from pipeline.errors import FeedquotaError
from pipeline.models.histories import Histories
from pipeline.scoring.predictors import load_predictor
from pipeline.workdir.scratch import Checkpoints
from tests.support.servers import free_port
from tests.support.site import Site, march
from tests.support.training import train_briefly

CYCLE = ["a", "b", "c"]


def test_a_model_learns_a_planted_pattern(site, monkeypatch):
    """Every user cycles through a, b, c, which counting clicks cannot predict."""
    train_briefly(monkeypatch)
    clicks = [
        (f"u{user}", pd.Timestamp(march(1)) + pd.Timedelta(hours=4 * step), CYCLE[(user + step) % 3])
        for user in range(150)
        for step in range(36)
    ]
    site.clicks.mkdir()
    pd.DataFrame(clicks, columns=["user_id", "event_time", "modality"]).to_parquet(site.clicks / "log.parquet")
    site.configure(
        modalities={token: token for token in CYCLE},
        model={"horizon": "next_click"},
        training={"max_epochs": 6, "batch_clicks": 256},
    )
    trained = site.cli("train", "--through", march(6), "--json").json
    assert trained["current"]

    token = np.array([0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2])
    histories = Histories(
        np.array([0, 4, 9, 15]), token, 1_772_000_000_000 + np.arange(15) * 14_400_000, np.full(15, np.nan)
    )
    probabilities = load_predictor(site.workdir.bundles.read(trained["id"]), "next_click").predict(histories)
    assert probabilities[[0, 1, 2], [1, 0, 0]].min() > 0.9


def test_one_day_is_too_little_to_train_on(site):
    result = site.simulate(days=1).cli("train", "--through", march(1))
    assert result.code == 2
    assert "for validation" in result.err


def test_a_bundle_from_another_host_is_imported_and_serves_once_promoted(bare_site, tmp_path):
    first, other = bare_site.add_model(), Site(tmp_path / "gpu-host")
    foreign = other.add_model(seed=1)
    assert bare_site.cli("models", "import", other.folder / "var/bundles" / foreign, "--json").json["id"] == foreign
    assert {row["id"]: row["current"] for row in bare_site.cli("models", "list", "--json").json} == {
        first: True,
        foreign: False,
    }
    assert bare_site.cli("models", "promote", "../nope").code == 2
    assert bare_site.cli("models", "promote", foreign).code == 0
    assert bare_site.workdir.bundles.current_id() == foreign


def test_a_damaged_newer_or_unrelated_bundle_is_refused(bare_site, tmp_path):
    other = Site(tmp_path / "gpu-host")
    original = other.folder / "var/bundles" / other.add_model()
    facts = json.loads((original / "bundle.json").read_text())
    for complaint, change in {
        "checksum": {"weights_sha256": "0"},
        "newer feedquota": {"format": 99},
        "knows the tokens": {"tokens": list("abcdefgh")},
        "do not fit": {"config": facts["config"] | {"width": 16}},
    }.items():
        copy = shutil.copytree(original, tmp_path / complaint[:3])
        (copy / "bundle.json").write_text(json.dumps(facts | change))
        result = bare_site.cli("models", "import", copy)
        assert result.code == 2
        assert complaint in result.err
    assert bare_site.workdir.bundles.ids() == []


def test_an_interrupted_training_resumes_and_ends_on_the_bundle_that_its_seed_gives_elsewhere(site, monkeypatch):
    train_briefly(monkeypatch)
    site.configure(training={"max_epochs": 3}).simulate(days=4, users=80)
    unbroken = site.twin("unbroken").cli("train", "--through", march(4), "--json").json["id"]
    save = Checkpoints.save

    def save_and_fail(*arguments):
        save(*arguments)
        raise FeedquotaError("the host went down")

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_fail)
        assert site.cli("train", "--through", march(4)).code == 1
    resumed = site.cli("train", "--through", march(4), "--json")
    assert resumed.json["id"] == unbroken
    assert "Epoch 1" not in resumed.err
    assert "Epoch 2" in resumed.err
    assert not list((site.folder / "var/checkpoints").iterdir())


@pytest.mark.slow
def test_two_processes_under_torchrun_train_one_bundle_that_beats_its_start(bare_site):
    site = bare_site.configure(training={"max_epochs": 3, "batch_clicks": 512}).simulate(days=8, users=600)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [
        f"--master-port={free_port()}",
        shipped.ENTRY_SCRIPT,
        "--config",
        site.config,
        "train",
        "--through",
        str(march(8)),
    ]
    output = subprocess.check_output([*torchrun, *command, "--json"], env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert site.workdir.bundles.ids() == [json.loads(output)["id"]]
    metrics = site.workdir.bundles.read(site.workdir.bundles.current_id()).facts.metrics
    assert metrics["validation_loss"] < metrics["statistical_loss"]
