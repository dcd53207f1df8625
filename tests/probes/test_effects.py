"""A small version of benchmarks/probes.py, on simulated users."""

from copy import deepcopy

import numpy as np
import pytest

from benchmarks.probes import OBJECTIVES, Loop, estimates, run_probes
from pipeline.probes.effects import Effect
from pipeline.probes.weights import propose_weights
from pipeline.quota.settings import QuotaSettings


@pytest.fixture(scope="module")
def loop():
    return Loop.warmed_up(3000, 0.93, 0, OBJECTIVES["clicks"])


def test_intervals_cover_the_true_effects(loop):
    figures, truth = run_probes(deepcopy(loop), 1200, 40, 0)
    low, high = estimates(figures, "low"), estimates(figures, "high")
    assert ((low <= truth) & (truth <= high)).sum() >= 21
    assert np.corrcoef(estimates(figures, "lift").ravel(), truth.ravel())[0, 1] > 0.8
    assert figures["cost"]["clicks"]["high"] < 0


def test_without_an_effect_weights_are_proposed_in_at_most_1_of_20_seeds(loop):
    assert sum(bool(run_probes(deepcopy(loop), 1200, 5, seed, obeyed=False)[0]["weights"]) for seed in range(20)) <= 1


def test_too_few_probes_get_a_reason_and_no_figure(loop):
    figures, _ = run_probes(deepcopy(loop), 30, 1, 0)
    assert len(figures["moves"]) == 12
    assert {move["clicks"]["reason"].partition(":")[0] for move in figures["moves"]} == {"too few probes"}
    assert (figures["weights"], figures["reason"]) == ({}, "too few moves have been measured")


def measured(lifts):
    return {move: Effect(1000, 1000, 1000 * lift, 25) for move, lift in lifts.items()}


def test_weights_lean_to_the_better_slot_on_top_of_those_that_are_set():
    places, quota = {"a": 5, "b": 5}, QuotaSettings(weights={"b": 2, "swipe": 0.5})
    effects = measured({("a", "b"): -0.02, ("b", "a"): -0.06})
    # A place of b is worth 2% more, and a whole move costs 4%. The top is a quarter of a place away.
    assert propose_weights(effects, places, quota)[0] == {"a": 0.976, "b": 2.049, "swipe": 0.5}
    by_rates = propose_weights(effects, places, QuotaSettings(policy="rates"))[0]
    assert by_rates["b"] ** 6 == pytest.approx(1.025, abs=0.003)
    assert propose_weights(measured({("a", "b"): -0.05, ("b", "a"): -0.05}), places, quota)[0] == {}
