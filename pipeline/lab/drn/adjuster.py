"""DRN's part in a round: each user's state, action and adjusted shares, worked out inside Spark."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from pipeline import revisions
from pipeline.artefacts.drafts import Draft
from pipeline.artefacts.manifests import Decisions, Scores, Sequences
from pipeline.artefacts.tables import read_table
from pipeline.columns import to_lists, to_matrix
from pipeline.config import Settings
from pipeline.cutoff import Cutoff
from pipeline.digest import digest
from pipeline.errors import InputError
from pipeline.feed import Feed
from pipeline.lab.drn.agent import KIND, Agent
from pipeline.lab.drn.state import states
from pipeline.models.bundle import Bundle
from pipeline.models.histories import Histories
from pipeline.quota.policy import Policy, is_sound
from pipeline.records import Json, Record
from pipeline.round.adjusters import Reuse
from pipeline.spark import query, write_parquet
from pipeline.workdir.pointer import ServedArm

_log = logging.getLogger(__name__)

_SCHEMA = "user_id STRING, probabilities ARRAY<DOUBLE>, state ARRAY<FLOAT>, action BIGINT, random BOOLEAN, move STRING"


def agent_for(settings: Settings, bundle: Bundle | None) -> Agent:
    """The bundle's agent, or else an untrained one, which trusts no move and so keeps every quota."""
    if bundle and bundle.facts.config["slots"] == settings.slots:
        return replace(Agent.of(bundle), page_size=settings.quota.page_size)
    if bundle:
        _log.warning("Warning: the DRN network %s was trained for other slots, so DRN starts afresh.", bundle.id)
    return Agent.untrained(settings.slots, settings.quota.page_size)


class Note(Record):
    """What the ledger remembers of an arm that DRN served."""

    network: str | None
    explore: bool
    decisions: str

    @classmethod
    def of(cls, arm: ServedArm) -> "Note | None":
        note = arm.note_of(KIND)
        return cls.model_validate(note) if note else None


class DrnAdjuster:
    def __init__(self, feed: Feed, reuse: Reuse = "current") -> None:
        self._feed, self._reuse = feed, reuse

    @cached_property
    def _network(self) -> str | None:
        """The current network, read once and late, so that a slow round does not undo an update."""
        return self._feed.workdir.lab(KIND).current_id()

    def identity(self, cutoff: Cutoff) -> str:
        return digest(self._network, revisions.DECISIONS)

    def adjust(self, scores: Scores) -> Decisions:
        if scores.source is None:
            raise InputError("DRN decides from clicks, and --scores gives it none. Run without one of the two.")
        settings = self._feed.settings
        folding = settings.model_dump(include={"modalities"})
        identity = self.identity(Cutoff(scores.cutoff, settings.timezone))
        inputs = [folding, settings.slots, settings.quota.page_size, settings.quota.explore, identity]
        inputs.append(settings.quota.model_dump(include={"objective", "weights"}))
        return self._feed.artefacts.build(Decisions, scores, inputs, self._write, rebuild=self._reuse == "none")

    def note(self, decisions: Decisions) -> Json:
        explore = self._feed.settings.quota.explore
        return Note(network=decisions.network, explore=explore, decisions=decisions.ref).model_dump()

    def _write(self, draft: Draft[Decisions]) -> Decisions:
        settings, workdir, artefacts = self._feed.settings, self._feed.workdir, self._feed.artefacts
        scores = draft.source
        snapshot = artefacts.load(Sequences, scores.source)
        now = scores.cutoff.astimezone(settings.timezone)
        agent = agent_for(settings, workdir.lab(KIND).read(self._network) if self._network else None)
        slot_of = {token: settings.slots.index(one.slot) for token, one in settings.modalities.items() if one.slot}
        slots = np.array([slot_of.get(token, -1) for token in snapshot.tokens])
        policy = settings.policy(scores.tokens).aimed(scores.trend, scores.durations)
        decide = partial(_decide, agent, policy, slots, now)
        with self._feed.spark("adjust the shares with DRN") as spark:
            tables = {made.kind: read_table(spark, artefacts, made) for made in (scores, snapshot)}
            inputs = query("drn_inputs", tables, day=str(now.date()))
            write_parquet(inputs.mapInArrow(decide, _SCHEMA), draft.uri)
        series = digest(now.date(), self._network, settings.quota.explore)
        others = (other for other in artefacts.manifests(Decisions) if other.name != draft.name)
        return draft.manifest(
            bundle=scores.bundle,
            tokens=settings.slots,
            network=self._network,
            series=series,
            # Tomorrow's update learns from the day's first, by when a rolling round would have been pruned.
            keep=not any(other.series == series for other in others),
        )


def _decide(
    agent: Agent, policy: Policy, slots: np.ndarray, now: datetime, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for users in batches:
        probabilities = to_matrix(users["probabilities"], len(policy.tokens))
        sound = is_sound(probabilities)[:, None]
        shares = policy.fold(np.where(sound, probabilities, 0))
        clicks = Histories.from_arrow(users)
        state = states(replace(clicks, token=slots[clicks.token]), shares, now)
        if policy.settings.explore:
            action, random = agent.explore(state, users["luck"].to_numpy())
        else:
            action, random = agent.best(state), np.zeros(len(users), bool)
        # Scores that are not numbers stay so, for the round's checks to refuse.
        moved = np.where(sound, agent.moved(shares, action), np.nan)
        move = pa.array(agent.action_names).take(action)
        columns = [users["user_id"], to_lists(moved), to_lists(state), action, random, move]
        yield pa.record_batch(columns, ["user_id", "probabilities", "state", "action", "random", "move"])
