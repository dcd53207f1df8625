"""The clicks, probabilities and rules behind one user's quota, read from the workdir."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from feedquota_client import Quota
from feedquota_client.arms import Arm
from feedquota_client.rounding import WHOLE, Rules, project
from pipeline.artefacts.deltas import rows_of_users
from pipeline.artefacts.manifests import Artefact, Decisions, Quotas, Sequences
from pipeline.feed import Feed
from pipeline.quota.context import Context, Table
from pipeline.quota.policy import Factors, Policy
from pipeline.quota.probes import moves_among
from pipeline.records import Json

_MOST_LISTED = 12


def explain(feed: Feed, quota: Quota, request_id: str | None, context: Mapping[str, str]) -> Json:
    """Find what made the quota. What is damaged, or retention has deleted, is left empty."""
    explanation: Json = {"clicks": [], "probabilities": {}, "multipliers": [], "rules": {}}
    quotas = feed.artefacts.manifest_or_none(Quotas, quota.version)
    if quotas is None or quota.arm is None:
        return explanation
    inputs = feed.artefacts.inputs_of(quotas, quota.arm)
    if inputs.sequences and (row := _load_row(feed, inputs.sequences, quota.user_id)):
        explanation["clicks"] = _clicks(feed, inputs.sequences, row)
    if inputs.scores and (row := _load_row(feed, inputs.scores, quota.user_id)):
        explanation["probabilities"] = dict(zip(inputs.scores.tokens, row["probabilities"], strict=True))
        if inputs.scores.trend:
            explanation["trend"] = inputs.scores.trend
    if inputs.decisions and (row := _load_row(feed, inputs.decisions, quota.user_id)):
        policy = quotas.policies[quota.arm].quota.policy
        explanation[policy] = _rates(inputs.decisions, row) if policy == "rates" else _move(inputs.decisions, row)
    row = _load_row(feed, quotas, quota.user_id) if any(arm.probes for arm in quotas.arms) else None
    if row and row["probe"] >= 0:
        loses, gains = moves_among(len(quotas.slots))[row["probe"]]
        explanation["probe"] = {"from": quotas.slots[loses], "to": quotas.slots[gains]}
    if quota.counts:
        trend = explanation.get("trend", {})
        explanation["multipliers"] = _multipliers(quotas, quota, trend, context)
        explanation["rules"] = _rules(quotas, quota, request_id)
    return explanation


def _load_row(feed: Feed, artefact: Artefact, user_id: str) -> Json | None:
    whole = feed.artefacts.load_if_valid(type(artefact), artefact.name)
    rows = rows_of_users(feed.artefacts.data, whole, pa.array([user_id])) if whole else None
    return rows.to_pylist()[0] if rows else None


def _clicks(feed: Feed, snapshot: Sequences, row: Json) -> list[Json]:
    return [
        {
            "time": datetime.fromtimestamp(time // 1000, feed.settings.timezone).isoformat(),
            "token": snapshot.tokens[token],
            "duration": None if duration is None or math.isnan(duration) else round(duration, 3),
        }
        for time, token, duration in zip(row["time"], row["token"], row["duration"], strict=True)
    ]


def _move(decisions: Decisions, row: Json) -> Json:
    return {"network": decisions.network, "move": row.get("move"), "random": row.get("random")}


def _rates(decisions: Decisions, row: Json) -> Json:
    """The user's rates by slot. Empty for a user who was shown nothing, and whose scores stand."""
    columns = ("shown", "clicked", "rate", "starved")
    slots = enumerate(decisions.tokens) if any(row["shown"]) else ()
    return {slot: {column: row[column][number] for column in columns} for number, slot in slots}


def _multipliers(quotas: Quotas, quota: Quota, trend: Factors, context: Mapping[str, str]) -> list[Json]:
    """Each step that multiplied the user's scores, in order, with its factors by token or by slot."""
    served = next(arm for arm in quotas.arms if arm.name == quota.arm)
    applied = quotas.policies[served.name]
    policy = Policy(list(quotas.modalities), quotas.modalities, applied.quota).aimed(trend, applied.durations)
    steps = policy.by_token | ({"targets": applied.multipliers} if applied.multipliers else {})
    table: Table = "users" if quota.source == "model" else "fallback"
    known = {stored["name"]: Context.of_pointer(stored, quotas.slots).rows(table) for stored in served.context or ()}
    found: list[Json] = [{"step": step, "factors": factors} for step, factors in steps.items()]
    for name in dict.fromkeys(name for name in (*known, *context) if name in context):
        step: Json = {"step": f"context {name}={context[name]}", "factors": known.get(name, {}).get(context[name], {})}
        if not step["factors"]:
            what, others = ("values", known[name]) if name in known else ("names", known)
            step["reason"] = f"the known {what} are: {', '.join(list(others)[:_MOST_LISTED]) or 'none'}"
        found.append(step)
    return found


def _rules(quotas: Quotas, quota: Quota, request_id: str | None) -> Json:
    """The rules for each slot. The count without them has the page's own draw, so only floors and caps differ."""
    served = next(arm for arm in quotas.arms if arm.name == quota.arm)
    arm = Arm.parse(served.model_dump(mode="json"), len(quotas.slots))
    policy = quotas.policies[served.name]
    count = sum(quota.counts.values()) + quota.unfilled
    shares = [round(share * WHOLE) for share in quota.shares.values()]
    floors, caps = arm.rules.bounds(count)
    draw = arm.draw(quota.user_id, request_id)
    no_rules = Rules(1, [0] * len(shares), [1] * len(shares))
    without_rules = replace(arm, rules=no_rules).round(shares, count, draw)
    if draw is None:
        means: list[float] = list(arm.round(shares, count, None))
    else:
        means = [amount / WHOLE for amount in project(shares, count, *arm.rules.mean_bounds(count))]
    return {
        slot: {
            "tokens": policy.folding[slot],
            "multiplier": policy.multipliers.get(slot, 1),
            "without_rules": unbound,
            "floor": floor,
            "cap": cap,
            "mean_count": mean,
        }
        for slot, unbound, floor, cap, mean in zip(quotas.slots, without_rules, floors, caps, means, strict=True)
    }
