"""The clicks, probabilities and rules behind one user's quota, read from the record."""

import math
from datetime import datetime

import pyarrow.dataset as ds

from pipeline.config import Settings
from pipeline.quota.rounding import WHOLE, Rules, round_counts
from pipeline.store import Quota
from pipeline.workdir import Artefact, Json, Workdir


def explain(settings: Settings, quota: Quota) -> Json:
    workdir = Workdir(settings.workdir)
    quotas = workdir.lineage(quota.version or "").get("quotas")
    lineage = workdir.inputs_of(quotas, quota.arm or "") if quotas else {}
    explanation: Json = {"clicks": [], "probabilities": {}, "rules": {}}
    if (snapshot := lineage.get("sequences")) and (row := _row(workdir, snapshot, quota.user_id)):
        explanation["clicks"] = [
            {
                "time": datetime.fromtimestamp(time // 1000, settings.timezone).isoformat(),
                "token": snapshot["tokens"][token],
                "duration": None if duration is None or math.isnan(duration) else round(duration, 3),
            }
            for time, token, duration in zip(row["time"], row["token"], row["duration"], strict=True)
        ]
    if (scores := lineage.get("scores")) and (row := _row(workdir, scores, quota.user_id)):
        explanation["probabilities"] = dict(zip(scores["tokens"], row["probabilities"], strict=True))
    if (decisions := lineage.get("decisions")) and (row := _row(workdir, decisions, quota.user_id)):
        explanation["drn"] = {"network": decisions["network"], "move": row["move"], "random": row["random"]}
    if quotas and quota.counts:
        policy = quotas["policies"][quota.arm]
        arm = next(arm for arm in quotas["arms"] if arm["name"] == quota.arm)
        count, shares = (
            sum(quota.counts.values()) + quota.unfilled,
            [round(share * WHOLE) for share in quota.shares.values()],
        )
        floors, caps = Rules(arm["page_size"], arm["floors"], arm["caps"]).bounds(count)
        free = round_counts(shares, count, [0] * len(shares), [count] * len(shares))
        explanation["rules"] = {
            slot: {"tokens": policy["folding"][slot], "multiplier": policy["multipliers"].get(slot, 1)}
            | {"without_rules": unbound, "floor": floor, "cap": cap}
            for slot, unbound, floor, cap in zip(quotas["slots"], free, floors, caps, strict=True)
        }
    return explanation


def _row(workdir: Workdir, artefact: Artefact, user_id: str) -> Json | None:
    rows = ds.dataset(workdir.data_files(artefact), filesystem=workdir.files).head(
        1, filter=ds.field("user_id") == user_id
    )
    return next(iter(rows.to_pylist()), None)
