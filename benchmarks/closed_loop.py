"""Both roundings of shares from clicks and of the policy "rates", against an oracle, on simulated users."""

from itertools import product

import numpy as np

from benchmarks.loop import Users, after_a_day, by_clicks, by_oracle, by_rates, run_loop
from pipeline.cli.common import show_rows
from pipeline.quota.rates import Seen

SEEDS = (0, 1, 2)
FATIGUES = (1, 0.93, 0.8)
VIDEO_HEAVY = np.array([1, 7, 1, 1])
POLICIES = {
    "clicks, sampled": (by_clicks, "sampled"),
    "clicks, closest": (by_clicks, "closest"),
    "rates, sampled": (by_rates, "sampled"),
    "rates, closest": (by_rates, "closest"),
    "oracle": (by_oracle, "closest"),
}


def closed_loop(fatigue: float, drift: bool) -> dict[str, str]:
    row = {"drift": "yes" if drift else "no", "fatigue": str(fatigue)}
    for name, (policy, rounding) in POLICIES.items():
        outcomes = [run_loop(policy, fatigue, drift=drift, seed=seed, rounding=rounding) for seed in SEEDS]
        lift, never_shown = np.mean([(one.lift, one.never_shown) for one in outcomes], axis=0)
        row[name] = f"{lift:.1%} / {never_shown:.1%}"
    return row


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
    print("The lift in clicks / the users who were never shown some slot")
    show_rows(closed_loop(fatigue, drift) for drift, fatigue in product((True, False), FATIGUES))
    show_rows(favourite_found(fatigue, days) for days, fatigue in product((14, 30), FATIGUES))
