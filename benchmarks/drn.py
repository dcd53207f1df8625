"""Each policy's gain in clicks over plain quotas in the simulated closed loop, with 95% intervals over five seeds.

python -m benchmarks.drn
"""

import json

import numpy as np
from scipy import stats

from pipeline.lab.drn.closed_loop import POLICIES, simulate

if __name__ == "__main__":
    for hidden_share in (0.5, 0):
        runs = [simulate(30, 20_000, hidden_share, seed)["policies"] for seed in range(5)]
        for name in POLICIES[1:]:
            gains = np.array([run[name]["clicks_per_user"] / run["plain"]["clicks_per_user"] - 1 for run in runs])
            low, high = stats.ttest_1samp(gains, 0).confidence_interval()
            found = {"gain": gains.mean(), "low": low, "high": high, "worst": gains.min()}
            print(json.dumps({"hidden_share": hidden_share, "policy": name, **found}), flush=True)
