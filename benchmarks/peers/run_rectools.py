"""RecTools' HSTU encoder at the production sizes. It pads every user to 210, so lengths do not change its speed."""

import json
import sys
import time

import torch
from rectools.models.nn.transformers.hstu import STULayers

LENGTH, WIDTH, USERS = 210, 256, 64

torch.set_num_threads(int(sys.argv[1]))
encoder = STULayers(8, WIDTH, 8, 32, 32, LENGTH, relative_time_attention=True, relative_pos_attention=True).eval()
lengths = (4 + 1.1 * torch.randn(USERS)).exp().round().clamp(1, LENGTH)
is_click = (torch.arange(LENGTH) >= LENGTH - lengths[:, None]).unsqueeze(-1)
embedded, times = torch.randn(USERS, LENGTH, WIDTH), torch.randint(10_000, (USERS, LENGTH + 1)).cumsum(1)
future = torch.ones(LENGTH, LENGTH, dtype=torch.bool).triu(1)


@torch.inference_mode()
def rate(batch_size: int, bf16: bool) -> float:
    started = time.perf_counter()
    for users in torch.arange(USERS).split(batch_size):
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            encoder(embedded[users], is_click[users], future, None, {"x": embedded[users], "unix_ts": times[users]})
    return USERS / (time.perf_counter() - started)


def best(bf16: bool) -> float:
    return max(rate(size, bf16) for size in (1, 2, 4, 8, 32) * 2)


rates = {"rectools_users_per_second": best(False)}
if torch.cpu._is_avx512_bf16_supported():  # emulated, it would take many minutes
    rates["rectools_autocast_users_per_second"] = best(True)
print(json.dumps(rates))
