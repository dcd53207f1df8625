"""DRN's part in a round: each user's state, action and adjusted shares, worked out inside Spark."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np
import pyarrow as pa

from pipeline.columns import to_lists, to_matrix
from pipeline.config import Settings
from pipeline.feed import open_spark
from pipeline.lab import shelf
from pipeline.lab.drn.agent import Agent
from pipeline.lab.drn.state import states
from pipeline.models.bundle import Bundle
from pipeline.models.histories import Histories
from pipeline.quota.policy import Policy, is_sound
from pipeline.spark import query, write_parquet
from pipeline.workdir import Artefact, Workdir, digest

_log = logging.getLogger(__name__)

_SCHEMA = "user_id STRING, probabilities ARRAY<DOUBLE>, state ARRAY<FLOAT>, action BIGINT, random BOOLEAN, move STRING"


def agent_for(settings: Settings, bundle: Bundle | None) -> Agent:
    """An untrained agent trusts no move, so it keeps every quota."""
    if bundle and bundle.facts.config["slots"] == settings.slots:
        return replace(Agent.of(bundle), page_size=settings.quota.page_size)
    if bundle:
        _log.warning("Warning: the DRN network %s was trained for other slots, so DRN starts afresh.", bundle.id)
    return Agent.untrained(settings.slots, settings.quota.page_size)


def write_decisions(settings: Settings, scores: Artefact, network: str | None, attempt: Artefact) -> Artefact:
    """They can stand in for scores, with the slots as their tokens."""
    workdir, explore = Workdir(settings.workdir), settings.quota.explore
    snapshot = workdir.open("sequences", scores["source"])
    now = datetime.fromisoformat(scores["cutoff"]).astimezone(settings.timezone)
    agent = agent_for(settings, shelf.read(settings, "drn", network) if network else None)
    slot_of = {token: settings.slots.index(one.slot) for token, one in settings.modalities.items() if one.slot}
    slots = np.array([slot_of.get(token, -1) for token in snapshot["tokens"]])
    decide = partial(_decide, agent, settings.policy(scores["tokens"]), slots, now)
    with open_spark(settings, "adjust the shares with DRN") as spark:
        tables = {made.kind: spark.read.parquet(workdir.data_uri(made)) for made in (scores, snapshot)}
        inputs = query("drn_inputs", tables, day=str(now.date()))
        write_parquet(inputs.mapInArrow(decide, _SCHEMA), workdir.data_uri(attempt))
    series = digest(now.date(), network, explore)
    return workdir.commit(
        attempt,
        bundle=scores["bundle"],
        tokens=settings.slots,
        users=workdir.count_rows(attempt),
        network=network,
        series=series,
        # Tomorrow's update learns from the day's first, by when a rolling round would have been pruned.
        keep=not workdir.latest("decisions", lambda other: other["series"] == series and other.name != attempt.name),
    )


def _decide(
    agent: Agent, policy: Policy, slots: np.ndarray, now: datetime, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for users in batches:
        probabilities, clicks = to_matrix(users["probabilities"], len(policy.tokens)), Histories.from_arrow(users)
        sound = is_sound(probabilities)[:, None]
        shares = policy.fold(np.where(sound, probabilities, 0))
        state = states(replace(clicks, token=slots[clicks.token]), shares, now)
        action, random = (
            agent.explore(state, users["luck"].to_numpy())
            if policy.settings.explore
            else (agent.best(state), np.zeros(len(users), bool))
        )
        yield pa.record_batch(
            {
                "user_id": users["user_id"],
                # Scores that are not numbers stay so, for the round's checks to refuse.
                "probabilities": to_lists(np.where(sound, agent.moved(shares, action), np.nan)),
                "state": to_lists(state),
                "action": action,
                "random": random,
                "move": pa.array(agent.action_names).take(action),
            }
        )
