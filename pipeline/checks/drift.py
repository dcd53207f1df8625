"""Judges how far a version's users and shares have moved from those of one that was served."""

import math
from collections.abc import Iterator, Mapping, Sequence

from pipeline.artefacts.manifests import Quotas
from pipeline.artefacts.store import Artefacts
from pipeline.checks.findings import limit_note
from pipeline.config.arms import ArmSettings
from pipeline.config.checks import CheckSettings
from pipeline.workdir.pointer import Pointer, ServedArm, mean_shares, served_shares

Served = Quotas | Pointer  # by its manifest or, if the workdir lacks that, by its pointer


def user_drift(users: int, served_users: int, click_growth: float, limits: CheckSettings) -> Iterator[str]:
    """While a young log fills its window, users may grow as fast as its clicks do."""
    most = served_users * max(click_growth, 1) * (1 + limits.max_user_change)
    if not served_users * (1 - limits.max_user_change) <= users <= most:
        change = users / served_users - 1
        yield f"It has {users:,} users, {change:+.0%} on {served_users:,} {limit_note(limits, 'max_user_change')}"


def page_drift(new: Quotas, served: Served, limits: CheckSettings, artefacts: Artefacts) -> list[str]:
    """Ending an experiment explains why its arms' users move, but not a page that differs from the plain one."""
    faults = _drift_from(served.arms, new, served, limits)
    has_ended = served.experiment and not new.experiment
    if not (faults and has_ended):
        return faults
    if arms := _arms_without_changes(served):
        # At most, since those users are a sample of all.
        two_standard_errors = math.sqrt(1 / sum(arm.users for arm in arms) - 1 / served.users)
        return _drift_from(arms, new, served, limits, two_standard_errors)
    before = next((pointer for pointer in artefacts.workdir.ledger.readable_swaps() if not pointer.experiment), None)
    if before is None or have_one_setup(new, artefacts.manifest_or_none(Quotas, before.version) or before):
        return []
    return _drift_from(before.arms, new, before, limits)


def share_drift(
    shares: Mapping[str, float],
    served: Mapping[str, float],
    limits: CheckSettings,
    what: str = "mean share",
    allowance: float = 0,
) -> Iterator[str]:
    """Compare the slots that both have, so that adding a slot is no drift by itself."""
    common = [slot for slot in shares if slot in served]
    new_total, old_total = (sum(mix[slot] for slot in common) or 1 for mix in (shares, served))
    for slot in common:
        new, old = shares[slot] / new_total, served[slot] / old_total
        if round(abs(new - old), 9) > limits.max_share_change + allowance:
            yield f"The {what} of {slot} moves from {old:.3f} to {new:.3f} {limit_note(limits, 'max_share_change')}"


def have_one_setup(new: Quotas, served: Served) -> bool:
    """True if only the clicks can differ: the bundles, the policies and the split are the same."""

    def setup(quotas: Quotas) -> list[object]:
        return [quotas.modalities, *((arm.bundle, arm.points, quotas.policies[arm.name].quota) for arm in quotas.arms)]

    return isinstance(served, Quotas) and setup(new) == setup(served)


def _drift_from(
    arms: Sequence[ServedArm], new: Quotas, served: Served, limits: CheckSettings, allowance: float = 0
) -> list[str]:
    figures = {"mean share": mean_shares}
    if not _only_rounding_became_sampled(arms, new.arms):
        figures["served share"] = served_shares
    return [
        fault
        for what, shares in figures.items()
        for fault in share_drift(shares(new.slots, new.arms), shares(served.slots, arms), limits, what, allowance)
    ]


def _only_rounding_became_sampled(before: Sequence[ServedArm], after: Sequence[ServedArm]) -> bool:
    """True if pages only move to the shares that they always stood for, which are judged by themselves."""

    def rules(arms: Sequence[ServedArm]) -> set[str]:
        return {repr(arm.rules) for arm in arms if arm.fallback}

    was, is_now = ({arm.rounding for arm in arms if arm.fallback} for arms in (before, after))
    return "closest" in was and is_now == {"sampled"} and rules(before) == rules(after)


def _arms_without_changes(served: Served) -> list[ServedArm]:
    changes = served.split.arms if isinstance(served, Quotas) and served.split else {}
    return [arm for arm in served.arms if arm.users and changes.get(arm.name) == ArmSettings()]
