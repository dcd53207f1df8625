import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.models.hstu import Hstu, duration_bucket, time_bucket
from pipeline.models.presets import PRESETS, HstuConfig
from tests.support.histories import random_histories, states_of
from tests.support.site import random_model


def silu(x):
    return x / (1 + np.exp(-x))


def layer_norm(x):
    return (x - x.mean()) / math.sqrt(x.var() + 1e-6)


def logits_by_loops(model, history):
    weights = {name: weight.double().numpy() for name, weight in model.state_dict().items()}
    config, seconds = model.config, history.time // 1000
    size = config.width // config.heads
    x = []
    for token, duration in zip(history.token, history.duration, strict=True):
        bucket = 0 if math.isnan(duration) else 1 + min(math.floor(math.log2(max(duration, 1))), 12)
        x.append(weights["token.weight"][token] + weights["duration.weight"][bucket])
    for number in range(config.blocks):
        block = {name.split(".")[2]: w for name, w in weights.items() if name.startswith(f"blocks.{number}.")}
        u, v, q, k = zip(*(np.split(silu(block["uvqk"] @ layer_norm(row)), 4) for row in x), strict=True)
        for i in range(len(x)):
            attended = np.zeros(config.width)
            for j in range(i + 1):
                gap = min(math.floor(math.log(max(seconds[i] - seconds[j], 1)) / 0.301), 128)
                bias = block["position_bias"][i - j] + block["time_bias"][gap]
                for head in range(config.heads):
                    own = slice(head * size, (head + 1) * size)
                    attended[own] += silu(q[i][own] @ k[j][own] + bias) / config.max_length * v[j][own]
            x[i] = x[i] + block["out"] @ (layer_norm(attended) * u[i])
    tokens = [row / np.linalg.norm(row) for row in weights["token.weight"]]
    return [[math.exp(weights["log_scale"]) * row @ token / np.linalg.norm(row) for token in tokens] for row in x]


def test_forward_pass_matches_the_formula_loop_by_loop():
    model, history = random_model(heads=2), random_histories([23])
    logits = model.next_click_logits(states_of(model, history, 0)).detach()
    np.testing.assert_allclose(logits, logits_by_loops(model, history), atol=1e-4)


def test_a_later_click_cannot_change_an_earlier_position():
    model, history = random_model(), random_histories([30])
    later = np.arange(30) >= 20
    changed = replace(
        history,
        token=(history.token + later) % 8,
        time=history.time + later * 10**8,
        duration=np.where(later, 999, history.duration),
    )
    before, after = states_of(model, history, 0), states_of(model, changed, 0)
    assert torch.equal(before[:20], after[:20])
    assert not torch.allclose(before[20], after[20], atol=1e-2)


def test_buckets_match_worked_values():
    assert time_bucket(torch.tensor([-5, 0, 1, 2, 60, 86_400, 1e30])).tolist() == [0, 0, 0, 2, 13, 37, 128]
    assert duration_bucket(np.array([np.nan, 0, 1.9, 2, 63.9, 64, 1e9])).tolist() == [0, 1, 1, 2, 6, 7, 13]


def test_production_preset_has_about_2_7_million_parameters():
    model = Hstu(HstuConfig(tokens=8, **PRESETS["production"]))
    assert sum(weight.numel() for weight in model.parameters()) == pytest.approx(2.7e6, rel=0.03)
