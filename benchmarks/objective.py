"""What aiming at minutes gains in time spent and costs in clicks, on simulated users in a closed loop."""

from itertools import product

import numpy as np

from benchmarks.closed_loop import FATIGUES, SEEDS
from benchmarks.loop import by_clicks, by_rates, for_minutes, run_loop
from pipeline.cli.common import show_rows

POLICIES = {"plain": by_clicks, "rates": by_rates}


def compare(policy: str, fatigue: float) -> dict[str, str]:
    def over_the_fixed_mix(choose) -> np.ndarray:
        """(seeds, 2) ratios of time and of clicks."""
        outcomes = (run_loop(choose, fatigue, drift=True, seed=seed) for seed in SEEDS)
        return 1 + np.array([(one.time_lift, one.lift) for one in outcomes])

    clicks, minutes = map(over_the_fixed_mix, (POLICIES[policy], for_minutes(POLICIES[policy])))
    time, cost = (minutes / clicks - 1).T
    return {
        "policy": policy,
        "fatigue": str(fatigue),
        "time, for clicks": f"{clicks[:, 0].mean() - 1:+.1%}",
        "time, for minutes": f"{minutes[:, 0].mean() - 1:+.1%}",
        "minutes over clicks: time": f"{time.mean():+.1%}",
        "in its worst seed": f"{time.min():+.1%}",
        "clicks": f"{cost.mean():+.1%}",
    }


if __name__ == "__main__":
    show_rows(compare(policy, fatigue) for policy, fatigue in product(POLICIES, FATIGUES))
