"""What an experiment's arms were, from the record of what was served."""

from itertools import groupby

from pipeline.artefacts.catalog import Catalog
from pipeline.artefacts.manifests import Quotas
from pipeline.records import Json
from pipeline.split import percent_of
from pipeline.workdir.pointer import Pointer, ServedArm


def describe_arms(artefacts: Catalog, pointers: list[Pointer]) -> Json:
    """Each arm's percents and bundles over time, and its last rules, from the experiment's pointers, latest first."""
    last = pointers[0]
    quotas = artefacts.manifest_or_none(Quotas, last.version)
    changes = quotas.split.arms if quotas and quotas.split else {}
    arms = {}
    for number, arm in enumerate(last.arms):
        over_time = [pointer.arms[number] for pointer in reversed(pointers)]
        arms[arm.name] = {
            "percents": [percent for percent, _ in groupby(percent_of(one.points) for one in over_time)],
            "bundles": list(dict.fromkeys(one.bundle for one in over_time if one.bundle)),
            "model": changes[arm.name].model if changes else None,
            "quota": _quota(arm, last.slots, quotas) if arm.fallback else False,
        }
    return arms


def _quota(arm: ServedArm, slots: list[str], quotas: Quotas | None) -> Json:
    """The arm's [quota]. A pointer has no targets, so those are known only while the workdir has the version."""
    if quotas:
        applied = quotas.policies[arm.name].quota
        return {"policy": applied.policy} | applied.model_dump(exclude_defaults=True)
    return {
        "policy": next((policy for policy in ("rates", "drn") if arm.note_of(policy)), "plain"),
        "page_size": arm.page_size,
        "floors": {slot: floor for slot, floor in zip(slots, arm.floors, strict=True) if floor},
        "caps": {slot: cap for slot, cap in zip(slots, arm.caps, strict=True) if cap < arm.page_size},
        "rounding": arm.rounding,
    }
