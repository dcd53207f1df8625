"""The policy "rates" against shares from clicks and against an oracle, on simulated users. It takes 3 minutes."""

from functools import partial
from itertools import product

import numpy as np

from pipeline.cli.common import show_rows
from pipeline.quota.rates import Seen
from pipeline.simulation.loop import Users, after_a_day, by_clicks, by_oracle, by_rates, run_loop

SEEDS = (0, 1, 2)
FATIGUES = (1, 0.93, 0.8)
VIDEO_HEAVY = np.array([1, 7, 1, 1])


def closed_loop(fatigue: float, drift: bool) -> dict[str, str]:
    policies = {"clicks": by_clicks, "sampled": by_rates, "closest": partial(by_rates, rounding="closest")}
    outcomes = {
        name: [run_loop(policy, fatigue, drift=drift, seed=seed) for seed in SEEDS]
        for name, policy in (policies | {"oracle": by_oracle}).items()
    }
    lift = {name: np.mean([one.lift for one in own]) for name, own in outcomes.items()}
    gap = lift["oracle"] - lift["clicks"]
    closed = [f"{(lift[name] - lift['clicks']) / gap:.0%}" for name in ("sampled", "closest")]
    starved = [f"{np.mean([one.never_shown for one in outcomes[name]]):.1%}" for name in policies]
    return {
        "fatigue": str(fatigue),
        "drift": "yes" if drift else "no",
        **{f"lift: {name}": f"{value:.1%}" for name, value in lift.items()},
        "gap closed": " / ".join(closed),
        "a slot never shown": " / ".join(starved),
    }


def favourite_found(fatigue: float, days: int, size: int = 50_000) -> dict[str, str]:
    """Under a video-heavy feed, among the users whose best rate is 1.5 times their next."""
    users, counts = Users(size, fatigue, SEEDS[0]), np.tile(VIDEO_HEAVY, (size, 1))
    seen, impressions = Seen(np.zeros(counts.shape), np.zeros(counts.shape)), np.zeros(size)
    for _ in range(days):
        today = users.visit(counts)
        seen, impressions = after_a_day(seen, today), impressions + today.shown.sum(axis=1)
    rates = users.appeal * [np.mean(fatigue ** np.arange(count)) for count in VIDEO_HEAVY]
    *_, second, best = np.sort(rates).T
    row = {"fatigue": str(fatigue), "days": str(days)}
    for name, policy in {"rates": by_rates, "clicks": by_clicks}.items():
        is_found = policy(users, seen).argmax(axis=1) == rates.argmax(axis=1)
        for label, among in {"200 or more": impressions >= 200, "just 200": impressions == 200}.items():
            row[f"{name}: {label}"] = f"{is_found[among & (best >= 1.5 * second)].mean():.1%}"
    return row


if __name__ == "__main__":
    show_rows(closed_loop(fatigue, drift) for drift, fatigue in product((True, False), FATIGUES))
    show_rows(favourite_found(fatigue, days) for days, fatigue in product((14, 30), FATIGUES))
