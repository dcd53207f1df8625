"""That the benchmarks run and report. Their figures are never judged here."""

import subprocess
import sys

import pytest

BARE_HOST = """
import sys
sys.modules.update(dict.fromkeys("pyspark pyarrow pandas pydantic redis rich typer safetensors tzdata".split()))
from pipeline.bench import scoring
scoring._SIZES["cpu"] = 8, 4, (1, 2, 4), (64,)
result = scoring.measure(scoring.untrained_predictor("small", "auto", "auto"), users=8)
keys = {"users_per_second", "reference_users_per_second", "speedup", "share_of_peak", "max_abs_error"}
assert all(keys <= result[kind].keys() and result[kind]["max_abs_error"] < 0.01 for kind in ("mixed", "full"))
"""


def test_the_scoring_benchmark_needs_only_torch_and_numpy():
    subprocess.run([sys.executable, "-c", BARE_HOST], check=True)


@pytest.mark.parametrize(("name", "figure"), [("store", "bytes_per_user"), ("round", "refresh_users_scored")])
def test_a_benchmark_leaves_the_configured_deployment_alone(site, server, name, figure):
    assert site.cli("bench", name, "--users", 200, "--json").json[figure] >= 10
    assert (server.client.dbsize(), (site.folder / "var").exists()) == (0, False)
