"""Whether probes find the price of a place, on simulated users in a closed loop."""

from collections import deque
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from benchmarks.loop import FIXED_MIX, SECONDS, SLOTS, Users, after_a_day, by_clicks
from feedquota_client.keys import POINTS
from pipeline.cli.common import show_rows
from pipeline.cutoff import DAY
from pipeline.probes.report import findings
from pipeline.probes.sums import USUAL_DAYS, named, sum_by_move
from pipeline.quota.draws import daily_draws, salt_of
from pipeline.quota.durations import Durations
from pipeline.quota.policy import Policy
from pipeline.quota.probes import NOT_DRAWN, allowed_moves, moves_among, probed
from pipeline.quota.rates import Seen
from pipeline.quota.settings import Objective, QuotaSettings
from pipeline.workdir.probe_days import ProbeDay

MOVES = moves_among(len(SLOTS))
DURATIONS = Durations(means=dict(zip(SLOTS, SECONDS.tolist(), strict=True)))
OBJECTIVES = {"clicks": Objective(), "minutes": Objective(clicks=0, minutes=1)}


@dataclass
class Loop:
    """Users whose pages have followed their clicks for a while."""

    users: Users
    policy: Policy
    seen: Seen
    usual: deque  # of the last days' (users, 2) clicks and seconds

    @classmethod
    def warmed_up(cls, size: int, fatigue: float, seed: int, objective: Objective) -> "Loop":
        policy = Policy.of_slots(SLOTS, QuotaSettings(objective=objective)).aimed({}, DURATIONS)
        nothing, rng = np.zeros((size, len(SLOTS))), np.random.default_rng(seed)
        loop = cls(Users(size, fatigue, seed), policy, Seen(nothing, nothing), deque(maxlen=USUAL_DAYS))
        for day in range(2 * USUAL_DAYS):
            fixed = np.tile(FIXED_MIX, (size, 1))
            loop.live(fixed if day < USUAL_DAYS else policy.counts(loop.shares(), rng.integers(POINTS, size=size)), rng)
        return loop

    def shares(self) -> np.ndarray:
        return self.policy.published(self.policy.fold(by_clicks(self.users, self.seen)))

    def live(self, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A day, and each user's clicks and seconds on it. A click's duration is exponential."""
        self.users.drift()
        today = self.users.visit(counts)
        self.seen = after_a_day(self.seen, today)
        self.usual.append(np.column_stack([today.clicked.sum(axis=1), rng.gamma(today.clicked, SECONDS).sum(axis=1)]))
        return self.usual[-1]


def run_probes(loop: Loop, probes_a_day: int, days: int, seed: int, *, obeyed: bool = True) -> tuple[dict, np.ndarray]:
    """The report's figures, and the (moves, 2) true lifts in clicks and seconds. Unobeyed probes have no effect."""
    rng, rules, size = np.random.default_rng([seed, 3]), loop.policy.rules, len(loop.seen.shown)
    found, expected = [], np.zeros((2, len(MOVES), len(SLOTS)))
    for _ in range(days):
        before, usual, draws = loop.shares(), sum(loop.usual), rng.integers(POINTS, size=size)
        share = probes_a_day / (size * allowed_moves(before, rules, "sampled").mean())
        drawn = np.where(rng.random(size) < share, rng.integers(len(MOVES), size=size), NOT_DRAWN)
        shares, probe = probed(before, drawn, rules, "sampled")
        pages = [loop.policy.counts(own, draws) for own in (shares if obeyed else before, before)]
        did = np.column_stack([loop.live(pages[0], rng), usual])
        for total, counts in zip(expected, pages, strict=True):
            np.add.at(total, probe[probe >= 0], loop.users.expected_clicks(counts)[probe >= 0])
        moves = named(sum_by_move(shares, probe, did, rules, "sampled"), loop.policy.settings.aim, SLOTS)
        places = dict(zip(SLOTS, pages[1].mean(axis=0).tolist(), strict=True))
        found.append(ProbeDay(day=date.min, places=places, moves=moves))
    with_probes, without = expected @ np.column_stack([np.ones(len(SLOTS)), SECONDS])
    return findings(found, loop.policy.settings), with_probes / without.clip(1e-9) - 1


def estimates(figures: dict, key: str) -> np.ndarray:
    return np.array([[move[metric][key] for metric in ("clicks", "seconds")] for move in figures["moves"]], float)


def gain_of(weights: dict[str, float], objective: Objective, fatigue: float, seed: int) -> str:
    """Of an arm with those weights over the control, in expected worth, in its first two weeks and after two months."""
    start, worth = Loop.warmed_up(10_000, fatigue, seed, objective), []
    for settings in (QuotaSettings(objective=objective), QuotaSettings(objective=objective, weights=weights)):
        loop = replace(deepcopy(start), policy=Policy.of_slots(SLOTS, settings).aimed({}, DURATIONS))
        rng = np.random.default_rng(seed)
        for day in range(70):
            counts = loop.policy.counts(loop.shares(), daily_draws(loop.users.points, salt_of(date.min + DAY * day)))
            worth.append((loop.users.expected_clicks(counts) @ start.policy.token_factors).sum())
            loop.live(counts, rng)
    control, arm = np.reshape(worth, (2, 5, 14)).sum(axis=2)
    return ", ".join(f"{gain:+.2%}" for gain in (arm / control - 1)[[0, -1]]) if weights else "-"


def with_effects(aim: str, fatigue: float, seed: int) -> dict[str, str]:
    loop = Loop.warmed_up(120_000, fatigue, seed, OBJECTIVES[aim])
    figures, truth = run_probes(loop, 28_000, 14, seed)
    lift, low, high = (estimates(figures, key) for key in ("lift", "low", "high"))
    return {
        "objective": aim,
        "fatigue": str(fatigue),
        "probed a day": f"{figures['cost']['probes'] / 14:,.0f}",
        "true effects": f"{truth.min():+.1%} to {truth.max():+.1%}",
        "worst miss: clicks, seconds": ", ".join(f"{miss:.2%}" for miss in np.abs(lift - truth).max(axis=0)),
        "covered": f"{((low <= truth) & (truth <= high)).sum()} of {truth.size}",
        "cost in seconds": f"{figures['cost']['seconds']['lift']:+.1%}",
        "weights": str(list(figures["weights"].values())),
        "their gain: at first, later": gain_of(figures["weights"], OBJECTIVES[aim], fatigue, seed),
    }


def at_many_seeds(obeyed: bool, seeds: int = 400) -> dict[str, str]:
    """A small feed: 5,000 users, of whom 2,000 are probed on each of 3 days."""
    loop = Loop.warmed_up(5000, 0.93, 0, Objective())
    covered, proposed = [], 0
    for seed in range(seeds):
        again = deepcopy(loop)
        again.users.reseed(seed)
        figures, truth = run_probes(again, 2000, 3, seed, obeyed=obeyed)
        low, high = estimates(figures, "low"), estimates(figures, "high")
        covered += ((low <= truth) & (truth <= high))[~np.isnan(low)].tolist()
        proposed += bool(figures["weights"])
    return {
        "true effect": "yes" if obeyed else "none",
        "intervals that cover it": f"{np.mean(covered):.1%}",
        "seeds with weights": f"{proposed} of {seeds}",
    }


if __name__ == "__main__":
    cases = [(aim, fatigue) for aim in OBJECTIVES for fatigue in (1, 0.93, 0.8)]
    show_rows(with_effects(aim, fatigue, seed) for seed, (aim, fatigue) in enumerate(cases))
    show_rows(map(at_many_seeds, (True, False)))
