"""The engine beside the reference, the peak and RecTools, on a production bundle trained on simulated clicks.

python -m benchmarks.scoring
"""

import json
import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path

import torch

from benchmarks import peers
from pipeline import shipped
from pipeline.bench.scoring import largest_error, measure, simulated_histories
from pipeline.config import load_settings
from pipeline.cutoff import days_between
from pipeline.feed import Feed
from pipeline.models.bundle import Bundle
from pipeline.models.devices import best_device, has_bf16
from pipeline.scoring.bundles import current_bundle
from pipeline.scoring.predictors import load_predictor
from pipeline.simulation.clicks import write_clicks

CONFIG = 'clicks.path = "clicks"\nmodel.preset = "production"\ntraining = { max_epochs = 2, batch_clicks = 1024 }'
DAYS = days_between(date(2026, 3, 1), date(2026, 3, 14))


def trained_bundle() -> Bundle:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "feedquota.toml")
        config.write_text(CONFIG)
        settings = load_settings(config)
        write_clicks(Path(folder, "clicks"), 1000, DAYS, settings.timezone)
        # In another process, so that no JVM is left running beside the measurement.
        command = [sys.executable, shipped.ENTRY_SCRIPT, "--config", config, "train", "--through", str(DAYS[-1])]
        subprocess.run(command, check=True, stdout=sys.stderr)
        return current_bundle(Feed(settings))


if __name__ == "__main__":
    peers.install("rectools")
    bundle, rectools = trained_bundle(), peers.run("rectools", torch.get_num_threads())
    print(json.dumps(rectools))
    for precision, kernels in (("bf16", "auto"), ("fp32", "auto"), ("bf16", "portable"), ("fp32", "portable")):
        predictor = load_predictor(bundle, "day", precision, kernels)
        if precision == "bf16" and not has_bf16(best_device()):  # emulated, so only its error means anything
            samples = (simulated_histories(kind, 24, len(bundle.tokens)) for kind in ("mixed", "full"))
            error = max(largest_error(predictor, sample, 4) for sample in samples)
            print(json.dumps({"precision": precision, "kernels": kernels, "max_abs_error": error}), flush=True)
            continue
        result = measure(predictor, users=800)
        # RecTools pads every user to full length, so only "full" is the same work, and only in the same precision.
        peer = rectools["rectools_users_per_second" if precision == "fp32" else "rectools_autocast_users_per_second"]
        versus = {f"{kind}_over_rectools": result[kind]["users_per_second"] / peer for kind in ("full", "mixed")}
        print(json.dumps(result | versus), flush=True)
