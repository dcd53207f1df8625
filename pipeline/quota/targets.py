"""Meets traffic targets with one multiplier for each slot.

Of all the ways to move users' shares to a given total, scaling each slot by a common factor moves them least in KL
divergence. A slot's factor stays 1 unless its own target binds.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pipeline.errors import Refused
from pipeline.quota.policy import Policy
from pipeline.quota.traffic import Traffic

# Aim inside a bound, so that it also holds beyond the sample and over a finite number of sampled pages.
_MARGINS = (0.002, 0.0005, 0.0)
_LOG_STEP = 2.0**-11
_STEPS = range(2**15)  # factors up to e^16 either way
_MOST_SWEEPS = 25
_NOISE = 1e-9

_TrafficShares = Callable[[np.ndarray], np.ndarray]  # each slot's share of all places, given its log multiplier


def meet_targets(policy: Policy, shares: np.ndarray, traffic: Traffic) -> Policy:
    """The policy with the multipliers that meet its targets on these (users, slots) shares."""
    if not (policy.settings.targets and len(shares)):
        return policy
    targets = {policy.slots.index(slot): target for slot, target in policy.settings.targets.items()}

    def tilted(logs: np.ndarray) -> Policy:
        return replace(policy, multipliers={policy.slots[slot]: float(np.exp(logs[slot])) for slot in targets})

    def served(logs: np.ndarray) -> np.ndarray:
        return traffic.shares(tilted(logs).mean_page(shares))

    reach = {slot: _reach(served, slot, len(policy.slots)) for slot in targets}
    for margin in _MARGINS:
        goals = {slot: _goal(target.min, target.max, reach[slot], margin) for slot, target in targets.items()}
        logs = _sweep(served, goals, len(policy.slots), tolerance=margin / 4)
        result = served(logs)
        missed = [slot for slot, one in targets.items() if not one.min - _NOISE <= result[slot] <= one.max + _NOISE]
        if not missed:
            return tilted(logs)
    slot = missed[0]
    lowest, highest = reach[slot]
    if highest < targets[slot].min or lowest > targets[slot].max:
        cause = f"multipliers can give it only {lowest:.4f} to {highest:.4f}, since they cannot lift a share of zero"
    else:
        cause = f"the nearest that whole counts and the other targets allow is {result[slot]:.4f}"
    or_sample = ', or set quota.rounding = "sampled"' if policy.settings.rounding == "closest" else ""
    raise Refused(
        f"quota.targets.{policy.slots[slot]} ({targets[slot].min:g} to {targets[slot].max:g}) cannot be met: {cause}. "
        f"Loosen it, or give the slot a floor or cap instead{or_sample}."
    )


def _reach(served: _TrafficShares, slot: int, slots: int) -> tuple[float, float]:
    furthest = np.eye(slots)[slot] * _STEPS[-1] * _LOG_STEP
    return served(-furthest)[slot], served(furthest)[slot]


def _goal(low: float, high: float, reach: tuple[float, float], margin: float) -> tuple[float, float]:
    """The target's bounds, each moved in by the margin unless that is out of reach, as it is right beside a cap."""
    margin = min(margin, (high - low) / 4)
    lowest, highest = reach
    if low > 0 and low + margin <= highest:
        low += margin
    if high < 1 and high - margin >= lowest:
        high -= margin
    return low, high


def _sweep(served: _TrafficShares, goals: dict[int, tuple[float, float]], slots: int, tolerance: float) -> np.ndarray:
    """Settle each slot in turn, until none has to move for the others."""
    logs = np.zeros(slots)
    for _ in range(_MOST_SWEEPS):
        before = logs.copy()
        for slot, (low, high) in goals.items():
            held_at = low if logs[slot] > 0 else high
            is_settled = logs[slot] != 0 and abs(served(logs)[slot] - held_at) <= tolerance
            if not is_settled:
                logs[slot] = _smallest_move(served, logs, slot, low, high)
        if np.array_equal(logs, before):
            break
    return logs


def _smallest_move(served: _TrafficShares, logs: np.ndarray, slot: int, low: float, high: float) -> float:
    def share(log: float) -> float:
        return served(np.where(np.arange(len(logs)) == slot, log, logs))[slot]

    if low - _NOISE <= (natural := share(0)) <= high + _NOISE:
        return 0
    sign, goal = (1, low) if natural < low else (-1, high)

    def reaches_goal(steps: int) -> bool:
        return sign * (share(sign * steps * _LOG_STEP) - goal) >= -_NOISE

    return sign * bisect_left(_STEPS, True, key=reaches_goal) * _LOG_STEP
